"""Finding the seasons of a series whose times do not tell them."""

import numpy as np
from scipy.signal import detrend, find_peaks

from anydim.models.series_np.smoothing import centred_mean, without_blanks

_LONGEST = 5000


def find_seasons(y: np.ndarray) -> tuple[float, ...]:
    """Up to two lags at which the autocorrelation peaks. The network ignores one that is wrong."""
    y = without_blanks(y[-_LONGEST:])
    if len(y) < 10 or not np.ptp(y):
        return ()
    y = detrend(y / np.abs(y).max())
    found: list[float] = []
    # A short season may hide under slow swings, which the second look takes out.
    for values in (y, y - centred_mean(y, min(len(y) / 4, 30))[0]):
        power = np.abs(np.fft.rfft(values, 2 * len(y))) ** 2
        correlation = np.fft.irfft(power)[: int(0.55 * len(y)) + 1] / (values @ values + 1e-20)
        least = min(0.4, 3.2 / np.sqrt(len(y)))
        lags, peaks = find_peaks(correlation, height=least, prominence=max(least, 0.15))
        if len(lags):
            heights = peaks["peak_heights"]
            first = lags[(heights > 0.6 * heights.max()).argmax()]
            found = [_refined(first, lags)]
            if heights.max() > heights[lags == first][0] + 0.05:
                found.append(found[0] * round(lags[heights.argmax()] / found[0]))
            break
    return tuple(sorted({length for length in found if length >= 2}))


def _refined(first: int, lags: np.ndarray) -> float:
    """The period to a fraction of a step, from the peaks at its multiples."""
    period = float(first)
    for lag in lags[lags > first]:
        cycles = round(lag / period)
        if abs(lag - cycles * period) <= 1 + 0.03 * period:
            period = float(lag / cycles)
    return float(round(period)) if abs(period - round(period)) < 0.005 * period else period
