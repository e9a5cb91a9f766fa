"""A frame becomes contexts for a network, and predictions come back."""
