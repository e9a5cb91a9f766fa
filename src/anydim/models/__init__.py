"""The models, one to a file, with their registry and their folders on disk."""
