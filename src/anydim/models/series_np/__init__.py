"""The forecaster: a small network that attends to a bank of smoothers."""

from anydim.models.series_np.model import SeriesNP

__all__ = ["SeriesNP"]
