"""Posteriors given a kernel, pseudo-observations and their variances.

Each gives the mean and variance of a query, and of every row as predicted from the others. `exact`
takes a batch of small contexts, and `tiled` one context of any size.
"""
