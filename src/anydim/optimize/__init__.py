"""Bayesian optimisation: which experiment to run next."""
