"""Synthetic tables: the prior that the default model learns from."""

from anydim.tasks.tables.source import Tables

__all__ = ["Tables"]
