"""Reading a column of times in any usual spelling, and writing later times in the same one."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.notices import notify
from anydim.files.blanks import clock_of, on_a_clock, time_cells
from anydim.files.dates import DateOrder, read_dates
from anydim.files.kinds import kind_of
from anydim.files.labels import filled
from anydim.files.numerals import read_numbers
from anydim.files.series import local_times, month_numbers
from anydim.forecasting.numbered_periods import (
    YEARS,
    fiscal_years,
    numbered_periods,
    parts_in_a_year,
    parts_of_years,
    with_century,
)
from anydim.forecasting.slips import looks_swapped
from anydim.forecasting.spelling import written_like
from anydim.forecasting.times import Times, place

_EXCEL_EPOCH = pd.Timestamp("1899-12-30")
_EXCEL_DAYS = (20_000, 60_000)  # 1954 to 2064
_PACKED_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 7: "%Y%j"}
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "


def read_labels(values: pd.Series, order: DateOrder | None, decimal: str | None) -> Times:
    check_filled(values)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
        values = pd.Series(pd.DatetimeIndex(values.tolist()), values.index, name=values.name)
    if values.dtype.kind == "M":
        return Times(values, lambda times: times.astype(str).tolist(), keeps_labels=False)
    if values.dtype.kind in "iuf":
        return _from_numbers(values, None, ".")
    if values.dtype.kind == "m":
        seconds = values.dt.total_seconds()
        return Times(seconds, lambda times: pd.to_timedelta(times, "s").astype(str).tolist())
    return _from_text(values.astype(str).str.strip(), order, decimal or ".")


def check_filled(values: pd.Series) -> None:
    if (blank := _is_blank(values)).any():
        raise AnydimError(f"{place(values, blank.argmax())} has no {values.name!r}; fill it in")


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.PeriodDtype):
        return pd.isna(values.array)
    text = values.astype(str).fillna("")
    return (values.isna() | ~text.isin(filled(text))).to_numpy()


def _from_text(text: pd.Series, order: DateOrder | None, decimal: str) -> Times:
    if fiscal := fiscal_years(text):
        return fiscal
    kind = kind_of(dates := text.str.replace(_WEEKDAY, "", regex=True))
    if kind == "time" and not _are_weeks(text):
        return _from_dates(dates, text, order)
    if text.str.fullmatch(r"\d{4}[.,]\d+|\d\d?[.,]\d{4}").all():
        return _from_numbers(text.str.replace(",", ".").astype(float), text, decimal)
    if (kind != "number" or text.str.match(r"[^\W\d]").all()) and (read := numbered_periods(text)):
        return read
    if kind == "number":
        values = read_numbers(text, decimal)[0].rename(text.name)
        if clock := clock_of(text, decimal):
            return Times(values, lambda times: [on_a_clock(time, clock, text) for time in times])
        return _from_numbers(values, text, decimal)
    if month_numbers(text).notna().all():
        raise AnydimError(f"{text.name!r} has months with no year; name the year's column too")
    if text.str.fullmatch(r"[A-Za-z]{3,9}[-' ]?\d\d").all():
        # Jan 24 could be a day in another column, but a column of times has years.
        return _from_dates(text, text, order)
    raise AnydimError(f"{text.name!r} must hold dates or numbers, not {text.iloc[0]!r}")


def _are_weeks(text: pd.Series) -> bool:
    """2024-05 is a week, if 2024-13 and 2024-14 are there too."""
    found = text.str.extract(r"^\d{4}[-/](\d\d?)$")[0]
    return bool(found.notna().all() and found[found.astype(int) > 12].nunique() > 1)


def _from_dates(text: pd.Series, labels: pd.Series, order: DateOrder | None) -> Times:
    order = order or _regular_order(text)
    times = local_times(text, read_dates(text, order)[0], order).rename(text.name)
    if not text.str.contains(r"\d{4}").any():
        # The century of two-digit years changes at the widest gap between them.
        years = np.unique(times.dt.year)
        gaps = np.diff(years, prepend=years[-1] - 100)
        first = years[gaps.argmax()]
        if gaps.argmax() or first > 2050:
            times = times.mask(times.dt.year >= first, times - pd.DateOffset(years=100))

    def spell(later: pd.Series) -> list[str]:
        return written_like(later, labels, times) or time_cells(later, text, times)

    return Times(times, spell, keeps_labels=False)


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


def _from_numbers(values: pd.Series, text: pd.Series | None, decimal: str) -> Times:
    numbers, name = values.to_numpy(float), str(values.name)
    if not np.isfinite(numbers).all():
        raise AnydimError(f"{place(values, np.isinf(numbers).argmax())} has an infinite {name!r}")
    low, high = numbers.min(), numbers.max()

    def are_years(scale: float) -> bool:
        return bool(YEARS[0] * scale <= low and high < YEARS[1] * scale)

    if (numbers % 1).any():
        years = (numbers % 1 * 10_000).round(6)
        if (
            not (years % 1).any()
            and YEARS[0] <= years.min() <= years.max() < YEARS[1]
            and 1 < low < high < 13
        ):
            mark = "," if text is not None and "," in text.iloc[0] else "."
            width = 2 if text is not None and text.str.match(r"\d\d").all() else 1
            return parts_of_years(years, numbers // 1, values, f"{{part:0{width}}}{mark}{{year}}")
        for digits in (1, 2) if are_years(1) else ():
            parts = numbers % 1 * 10**digits
            whole, most = np.allclose(parts, parts.round(), 0, 0.02), parts.round().max()
            if whole and parts.min() > 0.5 and most <= (4 if digits == 1 else 53):
                mark = "," if text is not None and "," in text.iloc[0] else "."
                template = f"{{year}}{mark}{{part:0{digits}}}"
                return parts_of_years(numbers // 1, parts.round(), values, template)
    else:
        for digits, pattern in _PACKED_DATES.items():
            if are_years(10 ** (digits - 4)):
                cells = values.astype("int64").astype(str)
                if not (dates := pd.to_datetime(cells, format=pattern, errors="coerce")).hasnans:
                    return Times(dates, _formatter(pattern), keeps_labels=digits != 8)
        for digits, most in ((1, 4), (2, 53)):
            years, parts = np.divmod(numbers, 10**digits)
            if are_years(10**digits) and parts.min() >= 1 and parts.max() <= most:
                read = parts_of_years(years, parts, values, f"{{year}}{{part:0{digits}}}")
                months = digits == 2 and parts_in_a_year(years, parts, name) == 12
                return Times(read.values, read.spell, not months, read.season)
        years, months = np.divmod(numbers, 100)
        gaps = np.diff(np.unique(numbers))
        if high < 10_000 and months.min() == 1 and months.max() == 12 and 89 in gaps:
            return parts_of_years(with_century(years), months, values, "{short:02}{part:02}")
    if _EXCEL_DAYS[0] < low and high < _EXCEL_DAYS[1] and _are_serial_days(numbers, name):
        days = _EXCEL_EPOCH + pd.to_timedelta(values, "D").dt.round("s")
        return Times(days, lambda t: _plain((t - _EXCEL_EPOCH) / pd.Timedelta(days=1), decimal))
    return Times(values.astype(float), lambda times: _plain(times, decimal), keeps_labels=False)


def _formatter(pattern: str) -> Callable[[pd.Series], list[str]]:
    return lambda times: times.dt.strftime(pattern).tolist()


def _plain(numbers: pd.Series, decimal: str) -> list[str]:
    return [f"{number:.16g}".replace(".", decimal) for number in numbers]


def _are_serial_days(numbers: np.ndarray, name: str) -> bool:
    """Whether the numbers are a spreadsheet's days: by the name, or by a calendar's gaps."""
    gaps = set(np.diff(np.unique(numbers)).tolist())
    calendars = ({28, 29, 30, 31}, {89, 90, 91, 92}, {365, 366}, {1, 3})
    uneven = len(gaps) > 1 and any(len(gaps & each) > max(1, len(gaps) / 2) for each in calendars)
    return uneven or bool(re.search("date|datum|fecha|day|week|month", name, re.IGNORECASE))
