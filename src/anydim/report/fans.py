"""The fan chart that `anydim forecast --plot` draws."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from anydim.core.notices import notify
from anydim.forecasting.forecasts import SeriesForecast
from anydim.report.figures import BLUE, INK, concise_dates, literal, panels

_MOST_PANELS, _HORIZONS_SHOWN, _FEWEST_SHOWN = 24, 8, 60


def fan_chart(forecast: SeriesForecast, level: float) -> Figure:
    history, future, prediction = forecast.history, forecast.future, forecast.prediction
    names = future.series.unique()
    if len(names) > _MOST_PANELS:
        notify(f"the plot shows the first {_MOST_PANELS} of {len(names)} series")
        names = names[:_MOST_PANELS]
    size = (7.5, 3.8) if len(names) == 1 else (4.2, 2.6)
    figure, axes = panels(len(names), 2 if len(names) <= 6 else 4, size)
    bands = {share: np.stack(prediction.interval(share)) for share in sorted({level, 0.5})[::-1]}
    for panel, name in zip(axes, names, strict=True):
        ahead = (future.series == name).to_numpy()
        past = history.rows[history.rows.series == name].dropna().sort_values("count")
        past = past.tail(max(_FEWEST_SHOWN, _HORIZONS_SHOWN * ahead.sum()))
        # The fan opens at the last value, so that even one step has a width.
        counts = np.append(past["count"].iloc[-1], future["count"][ahead])
        times, start = pd.Series(history.calendar.times(counts, name)), past.y.iloc[-1]
        for depth, (share, ends) in enumerate(bands.items()):
            lower, upper = (np.append(start, end[ahead]) for end in ends)
            shade, label = 0.17 + 0.13 * depth, f"{share:.0%} interval"
            panel.fill_between(times, lower, upper, color=BLUE, alpha=shade, lw=0, label=label)
        panel.plot(times, np.append(start, prediction.mean[ahead]), color=BLUE, label="mean")
        before = pd.Series(history.calendar.times(past["count"].to_numpy(), name))
        panel.plot(before, past.y, ".-", color=INK, lw=0.8, ms=2.5, label="measured")
        concise_dates(panel, times)
        panel.set(xlabel=literal(history.times.name), ylabel=literal(history.target))
        if history.groups is not None:
            panel.set_title(literal(f"{history.groups.name} {name}"), fontsize=10)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False)
    return figure
