"""Reading a column of times in any usual spelling, and writing later times in the same one."""

import re
from datetime import timezone

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError, CellError
from anydim.core.notices import notify
from anydim.files.blanks import clock_of, on_a_clock
from anydim.files.date_spelling import time_cells, written_like, written_with_the_offset
from anydim.files.dates import DateOrder, dates_among, read_dates, without_offsets
from anydim.files.kinds import kind_of
from anydim.files.labels import is_filled, refusal
from anydim.files.numerals import read_numbers
from anydim.files.wide_series import month_numbers
from anydim.forecasting.numbered_periods import fiscal_years, numbered_periods
from anydim.forecasting.numeric_times import read_numeric_times
from anydim.forecasting.slips import looks_swapped
from anydim.forecasting.times import UNLIKE_THE_OTHERS, Times, place

_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
#: Words round a date that add nothing to it, as in "Week of 3 Jan 2022" or "2024-01-01 (Mon)".
_PADDING = rf"(?i)^(?:{_WEEKDAY},?|w/?[cbe]:?|week [a-z]+:?) |,? \(?{_WEEKDAY}\)?$"
#: Any marks between the fields of a date that starts with its year, or none; then perhaps a clock.
_YEAR_FIRST = (
    r"(?i)^(\d{4})(?:[-/._年년] ?(\d\d?)[-/._月월] ?(\d\d?)[.日일]?|(\d\d)(\d\d)(?=[ t_]))"
    r"(?:[ t_](\d\d?)[:h时時]?(\d\d)?:?(\d\d)? ?([ap]m|z)?)?$"
)


def read_labels(values: pd.Series, order: DateOrder | None, decimal: str | None) -> Times:
    check_filled(values)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
        values = pd.Series(pd.DatetimeIndex(values.tolist()), values.index, name=values.name)
    if values.dtype.kind == "M":
        return Times(values, lambda times: times.astype(str).tolist(), plain=True)
    if values.dtype.kind in "iuf":
        return read_numeric_times(values, None, ".")
    if values.dtype.kind == "m":
        seconds = values.dt.total_seconds()
        return Times(seconds, lambda times: pd.to_timedelta(times, "s").astype(str).tolist())
    return _from_text(values.astype(str).str.strip(), order, decimal or ".")


def check_filled(values: pd.Series) -> None:
    if (blank := _is_blank(values)).any():
        message = f"{place(values, blank.argmax())} has no {values.name!r}; fill it in"
        raise CellError(message, values.index[blank])


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.PeriodDtype):
        return pd.isna(values.array)
    text = values.astype(str).fillna("")
    return (values.isna() | ~is_filled(text)).to_numpy()


def _from_text(text: pd.Series, order: DateOrder | None, decimal: str) -> Times:
    if fiscal := fiscal_years(text):
        return fiscal
    if span := _spans(text, order):
        return span
    kind = kind_of(dates := _as_usual_dates(text))
    if kind == "time" and not _are_weeks(text):
        return _from_dates(dates, text, order)
    # As numbers, 2021.1 and 2021.10 would be one.
    tenths = text.str.fullmatch(r"\d{4}[.,]1").any() and text.str.fullmatch(r"\d{4}[.,]10").any()
    if text.str.fullmatch(r"\d{4}[.,]\d+|\d\d?[.,]\d{4}").all() and not tenths:
        return read_numeric_times(text.str.replace(",", ".").astype(float), text, decimal)
    worded = text.str.contains(r"[^\W\d]").all()
    if (kind != "number" or worded or tenths) and (read := numbered_periods(text)):
        return read
    if kind == "number":
        values = read_numbers(text, decimal)[0].rename(text.name)
        if clock := clock_of(text, decimal):
            return Times(values, lambda times: [on_a_clock(time, clock, text) for time in times])
        return read_numeric_times(values, text, decimal)
    if month_numbers(text).notna().all():
        raise AnydimError(f"{text.name!r} has months with no year; name the year's column too")
    if text.str.fullmatch(r"[A-Za-z]{3,9}[-' ]?\d\d").all():
        # Jan 24 could be a day in another column, but a column of times has years.
        return _from_dates(text, text, order)
    shapes = text.str.replace(r"\d+", "0", regex=True)
    odd = text[shapes != shapes.mode()[0]]
    if 0 < len(odd) < len(text) / 4 and numbered_periods(text[~text.isin(odd)]):
        raise refusal(text, odd.iloc[0], UNLIKE_THE_OTHERS)
    raise AnydimError(f"{text.name!r} must hold dates or numbers, not {text.iloc[0]!r}")


def _as_usual_dates(text: pd.Series) -> pd.Series:
    """Without padding, and with rarer spellings that start with the year rewritten as ISO's."""

    def iso(match: re.Match[str]) -> str:
        year, *date, hour, minute, second, suffix = match.groups()
        clock = f" {hour}:{minute or '00'}:{second or '00'} {suffix or ''}" if hour else ""
        return "-".join([year, *filter(None, date)]) + clock.rstrip()

    cells = {cell: re.sub(_PADDING, "", cell) for cell in text.unique()}
    if not dates_among(list(cells.values())[:20]):
        cells = {cell: re.sub(_YEAR_FIRST, iso, date) for cell, date in cells.items()}
    return text.map(cells)


def _spans(text: pd.Series, order: DateOrder | None) -> Times | None:
    """Periods by their first and last days, as pandas writes a week: 2024-01-01/2024-01-07."""
    pattern = r"^(.{8,}?)((?<=\d{4}-\d\d-\d\d)/| [-–] | to )(.{8,})$"
    if not re.match(pattern, text.iloc[0]):
        return None
    first, between, last = (part.rename(text.name) for _, part in text.str.extract(pattern).items())
    if first.hasnans or kind_of(first) != "time" or kind_of(last) != "time":
        return None
    starts, ends = (_from_dates(part, part, order) for part in (first, last))
    lengths = (ends.values - starts.values).unique()
    if len(lengths) > 1:
        return None

    def spell(times: pd.Series) -> list[str]:
        pairs = zip(starts.spell(times), ends.spell(times + lengths[0]), strict=True)
        return [between.iloc[0].join(pair) for pair in pairs]

    return Times(starts.values, spell)


def _are_weeks(text: pd.Series) -> bool:
    """2024-05 is a week, if 2024-13 and 2024-14 are there too."""
    found = text.str.extract(r"^\d{4}[-/](\d\d?)$")[0]
    return bool(found.notna().all() and found[found.astype(int) > 12].nunique() > 1)


def _from_dates(text: pd.Series, labels: pd.Series, order: DateOrder | None) -> Times:
    order = order or _regular_order(text)
    times = _local_times(text, read_dates(text, order)[0], order).rename(text.name)
    if not text.str.contains(r"\d{4}").any():
        # The century of two-digit years changes at the widest gap between them.
        years = np.unique(times.dt.year)
        gaps = np.diff(years, prepend=years[-1] - 100)
        first = years[gaps.argmax()]
        if gaps.argmax() or first > 2050:
            times = times.mask(times.dt.year >= first, times - pd.DateOffset(years=100))

    def spell(later: pd.Series) -> list[str]:
        write = written_like if times.dt.tz is None else written_with_the_offset
        return write(later, labels, times) or time_cells(later, text, times)

    return Times(times, spell)


def _regular_order(text: pd.Series) -> DateOrder | None:
    """The order of day and month that gives even steps, if the cells allow both and one does."""
    distinct = text.drop_duplicates()
    if not distinct.str.match(r"(0?\d|1[0-2])[-/.](0?\d|1[0-2])[-/.]\d").all():
        return None
    for wrong, right, words in (("dmy", "mdy", "month/day"), ("mdy", "dmy", "day/month")):
        read = read_dates(distinct, wrong)[0]  # type: ignore[arg-type]
        if looks_swapped(np.sort(read.dt.tz_localize(None).to_numpy("datetime64[us]"))):
            notify(f"{text.name!r} is read as {words}, since only that gives even steps")
            return right  # type: ignore[return-value]
    return None


def _local_times(text: pd.Series, instants: pd.Series, order: DateOrder | None) -> pd.Series:
    """Times in UTC as their writer's clock had them: daily rows stay a day apart in summer too."""
    text, instants = text.str.strip(), instants.dt.tz_localize(None)
    local = without_offsets(text)
    if local.equals(text):
        return instants
    wall = read_dates(local, order)[0].dt.tz_localize(None)
    if wall.dt.time.nunique() == 1:
        return wall
    latest = instants.argmax()
    zone = timezone(wall.iloc[latest] - instants.iloc[latest])
    return instants.dt.tz_localize("UTC").dt.tz_convert(zone)
