"""The one training loop, its recipes and run folders, and scoring."""
