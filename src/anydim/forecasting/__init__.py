"""Forecasts of series: their times, their calendars and inputs, and the network's answer."""
