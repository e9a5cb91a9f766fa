"""A context with more rows than the networks can read, which teaches the model by itself.

The network's proposal is the prior of a richer kernel (`fitting`). Boosted trees add the thresholds
that a kernel blurs (`trees`). The predictions of left-out rows then weigh the two, and shape the
distribution (`classes` and `numbers`). `expert` puts these together.
"""
