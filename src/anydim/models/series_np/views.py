"""The logarithmic view of a series, which the network is trained on and asked about too."""

from dataclasses import dataclass

import numpy as np

#: A series with a greater share of zeros is intermittent, and its logarithm says little.
SPARSE = 0.3
#: This keeps zeros finite, and the next keeps the view negative, so that no floor applies to it.
_SHIFT, _LOWERED = 0.03, 10.0


@dataclass(frozen=True)
class Logarithm:
    mean: float

    @classmethod
    def of(cls, y: np.ndarray) -> "Logarithm | None":
        """None if the series has no useful logarithm."""
        y = y[np.isfinite(y)]
        return None if y.min() < 0 or np.mean(y == 0) >= SPARSE else cls(float(y.mean()))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return np.log(y / self.mean + _SHIFT) - _LOWERED

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return self.mean * (np.exp(np.minimum(values + _LOWERED, 50)) - _SHIFT)
