"""Filters that run along the last axis in linear time, and pass over blanks (NaN)."""

import numpy as np
import scipy  # its parts load on first use, which spares the commands that never forecast


class Discounting:
    """Exponentially weighted means of any values that are blank where `like` is."""

    def __init__(self, like: np.ndarray) -> None:
        self.seen = np.isfinite(like)
        # Series without blanks all have the same weights, so one row of them is enough.
        full = self.seen.all()
        self._counts = np.ones(like.shape[-1]) if full else self.seen.astype(float)
        self._weights: dict[float, np.ndarray] = {}

    def mean(self, values: np.ndarray, rate: float, prior: float = 0.0) -> np.ndarray:
        """The mean up to each step, where a step's weight falls by the share `rate` at the next.

        `prior` is the weight of a made-up zero. The mean is NaN until the first value.
        """
        if rate not in self._weights:
            self._weights[rate] = decayed_sum(self._counts, rate)
        weight = self._weights[rate] + prior
        total = decayed_sum(np.where(self.seen, values, 0), rate)
        return total / np.where(weight > 1e-250, weight, np.nan)

    def line(self, values: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
        """The level and the slope of the discounted least-squares line up to each step."""
        steps = np.arange(-values.shape[-1], 0.0)
        centre, level = self.mean(steps, rate), self.mean(values, rate)
        covariance = self.mean(steps * values, rate) - centre * level
        slope = covariance / (self.mean(steps**2, rate) - centre**2 + 0.3)
        return level + slope * (steps - centre), slope


def decayed_sum(values: np.ndarray, rate: float) -> np.ndarray:
    return autoregression(values, rate - 1)


def autoregression(shocks: np.ndarray, *feedback: float) -> np.ndarray:
    """The y for which y[t] + feedback[0] y[t − 1] + … = shocks[t]."""
    return scipy.signal.lfilter([1.0], [1.0, *feedback], shocks)


def carried_forward(values: np.ndarray) -> np.ndarray:
    """The last value up to each step."""
    if not (blank := np.isnan(values)).any():
        return values
    latest = np.maximum.accumulate(np.where(blank, 0, np.arange(values.shape[-1])), -1)
    return np.take_along_axis(values, latest, -1)


def without_blanks(values: np.ndarray) -> np.ndarray:
    """Each blank takes the value before it, or else the first value, or else zero."""
    return or_else(carried_forward(carried_forward(values)[..., ::-1])[..., ::-1], 0)


def or_else(values: np.ndarray, other: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), other, values)


def delayed(values: np.ndarray, steps: int) -> np.ndarray:
    result = np.full(values.shape, np.nan)
    result[..., steps:] = values[..., : max(values.shape[-1] - steps, 0)]
    return result


def trailing_median(values: np.ndarray, window: int) -> np.ndarray:
    """The median of the last `window` steps, which is an odd number."""
    filled = without_blanks(values)
    padded = np.concatenate([filled[..., :1].repeat(window - 1, -1), filled], -1)
    # SciPy has a fast path for one axis, and the padding keeps the rows apart on it.
    medians = scipy.ndimage.median_filter(
        padded.ravel(), window, origin=window // 2, mode="nearest"
    )
    started = np.logical_or.accumulate(np.isfinite(values), -1)
    return np.where(started, medians.reshape(padded.shape)[..., window - 1 :], np.nan)


def centred_mean(values: np.ndarray, window: float) -> tuple[np.ndarray, np.ndarray]:
    """The moving average over `window` steps, and the share of each window that has values."""
    seen, steps = np.isfinite(values), np.arange(values.shape[-1])
    sums = np.stack([np.where(seen, values, 0), seen]).cumsum(-1)
    sums = np.concatenate([np.zeros_like(sums[..., :1]), sums], -1)

    def sum_up_to(edges: np.ndarray) -> np.ndarray:
        edges = edges.clip(0, len(steps))
        whole = np.minimum(edges.astype(int), len(steps) - 1)
        below = sums.take(whole, -1)
        return below + (edges - whole) * (sums.take(whole + 1, -1) - below)

    total, count = sum_up_to(steps + 0.5 + window / 2) - sum_up_to(steps + 0.5 - window / 2)
    return total / np.where(count > 1e-6, count, np.nan), count / window


def mean_of(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of the values that are not blank, or zero if all are. The axis is kept."""
    seen = np.isfinite(values)
    total = np.where(seen, values, 0).sum(axis, keepdims=True)
    return total / np.maximum(seen.sum(axis, keepdims=True), 1)


def quantiles_of(values: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """The nearest order statistics of the values that are not blank, or zeros if all are."""
    last = np.maximum(np.isfinite(values).sum(-1, keepdims=True) - 1, 0)
    ranks = (last * np.array(levels)).round().astype(int)
    return or_else(np.take_along_axis(np.sort(values), ranks, -1), 0)
