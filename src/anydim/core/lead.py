"""Time as a family's forecaster sees it, in training and in use."""

from torch import Tensor


def lead(steps: Tensor) -> Tensor:
    """Steps from the last observation as an input: fine near the present, coarse far from it."""
    return 0.6 * (steps / 2).asinh()
