"""`forecast` and `backtest`: from a frame of rows to a frame of results."""

from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import first_few
from anydim.core.notices import notify
from anydim.core.random import seeded
from anydim.files.series import long_form
from anydim.forecasting.backtests import run_backtest
from anydim.forecasting.forecaster import Forecast, Forecaster
from anydim.forecasting.panel import Panel
from anydim.forecasting.records import Layout, Records
from anydim.tables.encoding.columns import as_frame
from anydim.tables.model import seed_of

Names = str | Sequence[str]


def forecast(
    frame: Any,
    time: Names,
    target: str,
    horizon: int,
    group: Names | None = None,
    interval: float = 0.9,
    *,
    future: Any = None,
    bounds: Any = None,
    model: str | Path = "series",
    n_jobs: int | None = None,
    quantiles: Sequence[float] | None = None,
    samples: int = 0,
    freq: Any = None,
    seasons: Sequence[float] | None = None,
    holidays: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """The `horizon` steps after each series' last value: group, time, and TARGET_mean, _std,
    _lower and _upper; then TARGET_q0.1 and so on for `quantiles`, and `samples` joint paths.

    `time` and `group` are a name or a list of names, of columns or of the index. Another column is
    an input if its future is given, in `future` or in rows after the last value of the target, or
    if its past has led the target. `freq` is a pandas offset, `seasons` are lengths in steps, and
    `holidays` is a country's code or a frame of dates.
    """
    frame, layout = _laid_out(frame, time, target, group, None, freq, seasons, holidays)
    if future is not None:
        later = _with_index(as_frame(future), [*layout.time, *layout.group])
        frame = pd.concat([frame, later.drop(columns=layout.target, errors="ignore")])
    levels = checked_levels(interval, quantiles, samples)
    panel = Panel(Records(frame, layout), horizon)
    result = Forecaster(panel, model, bounds, n_jobs)(panel.series)
    explain_inputs(panel, result)
    columns = result_columns(result, interval, levels, samples, seed_of(random_state))
    values = {f"{layout.target}_{name}": cells for name, cells in columns.items()}
    return pd.DataFrame(groups_of(panel) | _typed_times(panel) | values)


def backtest(
    frame: Any,
    time: Names,
    target: str,
    horizon: int,
    group: Names | None = None,
    interval: float = 0.9,
    *,
    known: Sequence[str] = (),
    bounds: Any = None,
    model: str | Path = "series",
    windows: int = 1,
    freq: Any = None,
    seasons: Sequence[float] | None = None,
    holidays: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Scores on each series' last `windows` horizons, beside a seasonal naive forecast.

    Each window is forecast from the steps before it. `known` names the inputs whose future the
    forecast may see.
    """
    frame, layout = _laid_out(frame, time, target, group, _listed(known), freq, seasons, holidays)
    checked_levels(interval, None, 0)
    panel = Panel(Records(frame, layout), horizon, ahead=False)
    return run_backtest(Forecaster(panel, model, bounds, n_jobs), windows, interval).scores


def checked_levels(interval: float, quantiles: Any, samples: int) -> list[float]:
    if not isinstance(interval, Real) or not 0 < interval < 1:
        raise AnydimError(f"an interval's level lies between 0 and 1, such as 0.9, not {interval}")
    if not isinstance(samples, Integral) or samples < 0:
        raise AnydimError(f"samples is a number of paths, 0 or more, not {samples!r}")
    levels = [] if quantiles is None else list(quantiles) if np.ndim(quantiles) else [quantiles]
    for level in levels:
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise AnydimError(f"a quantile's level lies between 0 and 1, such as 0.9, not {level}")
    return [float(level) for level in levels]


def result_columns(
    result: Forecast, interval: float, levels: list[float], samples: int, seed: int
) -> dict[str, np.ndarray]:
    """By the suffix of their names, with a row for each series and lead."""
    predictive = result.predictive
    lower, upper, *others = result.quantiles([(1 - interval) / 2, (1 + interval) / 2, *levels])
    columns = {"mean": predictive.mean.numpy(), "std": predictive.std.numpy()}
    columns |= {"lower": lower, "upper": upper}
    columns |= {f"q{level:.10g}": values for level, values in zip(levels, others, strict=True)}
    if samples:
        check_limit("sampled values", samples * lower.size)
        check_limit("rows in a joint sample or covariance", lower.shape[1])
        paths = predictive.sample(samples, seeded(seed)).numpy()
        columns |= {f"sample_{number}": path for number, path in enumerate(paths, 1)}
    return {name: values.ravel() + 0.0 for name, values in columns.items()}


def explain_inputs(panel: Panel, result: Forecast) -> None:
    leading = set().union(*(answer.leading for answer in result.answers))
    if leading:
        notify(f"used for their past, which leads the target: {first_few(sorted(leading), 8)}")
    if unused := [name for name in panel.others if name not in leading]:
        notify(f"not used, since their future is not given: {first_few(unused, 8)}")


def groups_of(panel: Panel) -> dict[str, Any]:
    """The columns that name each forecast's series."""
    rows = np.repeat([series.row for series in panel.series], panel.horizon)
    return {name: panel.records.frame[name].array.take(rows) for name in panel.layout.group}


def _typed_times(panel: Panel) -> dict[str, pd.Series]:
    """Dates as timestamps, and anything else in the type and the spelling that it came in."""
    records, times, first = panel.records, panel.future_times(), panel.layout.time[0]
    if records.times.keeps_labels:
        labels = records.labels(times)
        return {name: _typed(labels[name], records.frame[name].dtype) for name in labels}
    if isinstance(dtype := records.frame[first].dtype, pd.PeriodDtype):
        return {first: times.dt.to_period(dtype.freq)}
    whole = not records.dated and dtype.kind in "iu"
    return {first: times.round().astype(int) if whole else times}


def _typed(labels: pd.Series, dtype: Any) -> pd.Series:
    if dtype.kind in "iuf":
        return pd.to_numeric(labels)
    return labels.astype(dtype) if dtype.kind in "Mm" else labels.infer_objects()


def _laid_out(
    frame: Any,
    time: Names,
    target: str,
    group: Names | None,
    known: list[str] | None,
    *about_times: Any,
) -> tuple[pd.DataFrame, Layout]:
    frame, times, groups = as_frame(frame), _listed(time), _listed(group)
    freq, seasons, holidays = about_times
    if freq is None and isinstance(frame.index, pd.DatetimeIndex) and not set(times) & set(frame):
        freq = frame.index.freq
    frame, times = long_form(_with_index(frame, [*times, *groups]), times, str(target), groups)
    return frame, Layout(times, str(target), groups, known, (), freq, seasons, holidays)


def _with_index(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """With the levels of the index that `names` ask for as columns. Dates need not have a name."""
    missing = [name for name in names if name not in frame]
    if missing[:1] == names[:1] and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.rename_axis(frame.index.name or names[0])
    levels = [name for name in missing if name in frame.index.names]
    return frame.reset_index(levels) if levels else frame


def _listed(names: Any) -> list[str]:
    return (
        [] if names is None else [str(name) for name in names] if np.ndim(names) else [str(names)]
    )
