"""Forecasts of series, which are predicted as tables of their times and seasons."""
