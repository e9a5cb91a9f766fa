"""Which inputs drive a prediction, and which of them act together."""
