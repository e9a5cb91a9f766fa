"""The types that every other part shares: tasks, predictives and the model interface."""
