"""The default model's four networks, and the features that they read."""
