"""A search whose only state is a table of results."""
