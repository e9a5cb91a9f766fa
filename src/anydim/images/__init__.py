"""Completing pictures."""
