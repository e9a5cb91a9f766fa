"""The kernel path: an exact Gaussian process whose hyperparameters a network chooses.

Everything here treats one output at a time, and all but the networks run in float64.
"""
