"""Filling the blanks in any column of a table."""
