"""The form in which a surrogate sees the results of a search, in training and in use."""

from torch import Tensor

_KNEE = 2.0  # in multiples of the way from the best cost to the upper quartile


def tamed(costs: Tensor, seen: Tensor) -> Tensor:
    """`costs` on a scale set by the `seen` ones, on the last axis. Lower is better.

    The best seen is near −1 and most lie below +1. Far from them the scale is logarithmic, so
    that one diverged run does not flatten the differences between the good ones.
    """
    levels = seen.new_tensor([0, 0.75, 1])
    best, upper, worst = seen.nanquantile(levels, -1, keepdim=True)
    scale = (upper - best).where(upper > best, worst - best)
    scale = scale.where(scale > 0, best.abs().where(best != 0, 1) / 10)
    return 1.5 * _KNEE * ((costs - best) / (_KNEE * scale)).asinh() - 1


def centred(positions: Tensor) -> Tensor:
    """Positions from 0 to 1 on the range of the papers' GP tasks."""
    return 4 * positions - 2
