"""Reading a column of times in any usual spelling, and writing later times in the same one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.notices import notify
from anydim.files.blanks import time_cells
from anydim.files.dates import DateOrder, read_dates
from anydim.files.kinds import kind_of
from anydim.files.labels import filled
from anydim.files.numerals import read_numbers
from anydim.files.series import local_times, month_numbers
from anydim.forecasting.slips import looks_swapped
from anydim.forecasting.spelling import SEPARATOR, written_like

_EXCEL_EPOCH = pd.Timestamp("1899-12-30")
_EXCEL_DAYS = (20_000, 60_000)  # 1954 to 2064
_YEARS = (1800, 2200)
_PACKED_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 7: "%Y%j"}
_FISCAL_SPAN = r"(?P<start>\d{4}|\d\d)(?P<dash> ?[-/–] ?)(?P<end>\d{4}|\d\d)"


@dataclass(frozen=True)
class Times:
    """Timestamps or numbers, row for row with the labels that they were read from."""

    values: pd.Series
    #: Spells other times as the labels were. `SEPARATOR` stands between the cells of a time.
    spell: Callable[[pd.Series], list[str]]
    #: Whether Python gets spelled labels back. If not, it gets timestamps or numbers.
    keeps_labels: bool = True
    #: The steps in a year, for labels that count them and are no dates.
    season: int | None = None


def read_times(columns: list[pd.Series], order: DateOrder | None, decimal: str | None) -> Times:
    """The times in one column, or in several such as a year and a month."""
    for values in columns:
        if (blank := _is_blank(values)).any():
            raise AnydimError(f"{place(values, blank.argmax())} has no {values.name!r}; fill it in")
    if len(columns) > 1:
        return _from_columns(pd.DataFrame({values.name: values for values in columns}), order)
    values = columns[0]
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


def place(values: pd.Series | pd.DataFrame, position: Any) -> str:
    """Where a row is, as its owner would say: a file has lines."""
    return f"{'line' if values.index.name == 'line' else 'row'} {values.index[position]}"


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.PeriodDtype):
        return pd.isna(values.array)
    text = values.astype(str).fillna("")
    return (values.isna() | ~text.isin(filled(text))).to_numpy()


def _from_text(text: pd.Series, order: DateOrder | None, decimal: str) -> Times:
    if fiscal := _fiscal_years(text):
        return fiscal
    kind = kind_of(text)
    if kind == "time":
        return _from_dates(text, order)
    if text.str.fullmatch(r"-?\d+([.,]\d+)?").all() and text.str.contains(r"^\d{4}[.,]").all():
        return _from_numbers(text.str.replace(",", ".").astype(float), text, decimal)
    if counted := _counted(text):
        return counted
    if kind == "number":
        return _from_numbers(read_numbers(text, decimal)[0].rename(text.name), text, decimal)
    if (months := month_numbers(text)).notna().all():
        raise AnydimError(f"{text.name!r} has months with no year; name the year's column too")
    if months.isna().all() and text.str.contains(r"\d").all():
        # Jan-24 could be a day in another column, but a column of times has years.
        try:
            return _from_dates(text, order)
        except AnydimError:
            pass
    raise AnydimError(f"{text.name!r} must hold dates or numbers, not {text.iloc[0]!r}")


def _from_dates(text: pd.Series, order: DateOrder | None) -> Times:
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
        return written_like(later, text, times) or time_cells(later, text, times)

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
        return bool(_YEARS[0] * scale <= low and high < _YEARS[1] * scale)

    if (numbers % 1).any():
        for digits in (1, 2) if are_years(1) else ():
            parts = numbers % 1 * 10**digits
            whole, most = np.allclose(parts, parts.round(), 0, 0.02), parts.round().max()
            if whole and parts.min() > 0.5 and most <= (4 if digits == 1 else 53):
                mark = "," if text is not None and "," in text.iloc[0] else "."
                template = f"{{year}}{mark}{{part:0{digits}}}"
                return _parts_of_years(numbers // 1, parts.round(), values, template)
    else:
        for digits, pattern in _PACKED_DATES.items():
            if are_years(10 ** (digits - 4)):
                cells = values.astype("int64").astype(str)
                if not (dates := pd.to_datetime(cells, format=pattern, errors="coerce")).hasnans:
                    return Times(dates, _formatter(pattern), keeps_labels=digits != 8)
        for digits, most in ((1, 4), (2, 53)):
            years, parts = np.divmod(numbers, 10**digits)
            if are_years(10**digits) and parts.min() >= 1 and parts.max() <= most:
                read = _parts_of_years(years, parts, values, f"{{year}}{{part:0{digits}}}")
                months = digits == 2 and _parts_in_a_year(years, parts, name) == 12
                return Times(read.values, read.spell, not months, read.season)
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


def _fiscal_years(text: pd.Series) -> Times | None:
    """Labels such as 2009/10 or FY2009-2010, perhaps with a quarter or a month's number after."""
    pattern = rf"(?P<before>\D*){_FISCAL_SPAN}(?:(?P<between> ?[^\d\s:./-]+ ?)(?P<part>\d\d?))?"
    if not re.fullmatch(pattern, text.iloc[0]):
        return None
    found = text.str.extract(f"^{pattern}$")
    if found.start.hasnans or found.part.isna().nunique() > 1:
        return None
    start, first = found.start.astype(int), found.iloc[0]
    if ((start + 1 - found.end.astype(int)) % 100).any():
        return None
    digits = len(first.start), len(first.end)

    def span(year: int) -> str:
        ends = (f"{year + later:04}"[-count:] for later, count in enumerate(digits))
        return first.before + first.dash.join(ends)

    years = _with_century(start.to_numpy())
    if found.part.hasnans:
        return Times(pd.Series(years, text.index, float), lambda t: [span(round(y)) for y in t])
    parts, width = found.part.astype(int).to_numpy(), found.part.str.len().min()
    count = _parts_in_a_year(years, parts, first.between)
    return _counter(years, parts, count, text, lambda y, p: f"{span(y)}{first.between}{p:0{width}}")


def _counted(text: pd.Series) -> Times | None:
    """Words round one number, as in FY2025 or Week 7, or round a year and a part, as in FY24 Q1."""
    shapes = text.str.replace(r"\d+", "0", regex=True)
    words = re.split(r"\d+", text.iloc[0].replace("{", "{{").replace("}", "}}"))
    if (
        shapes.nunique() > 1
        or len(words) not in (2, 3)
        or not re.search(r"[^\W\d]", "".join(words))
    ):
        return None
    fields = text.str.extract(r"(\d+)\D+(\d+)" if len(words) == 3 else r"(\d+)")
    widths, numbers = fields.map(len).min().tolist(), fields.astype("int64").to_numpy().T
    if len(words) == 2:
        wraps = widths[0] == 2 and "y" in words[0].lower() and {0, 99} <= set(numbers[0])
        values = pd.Series(_with_century(numbers[0]) if wraps else numbers[0], text.index, float)
        template, wrap = f"{words[0]}{{:0{widths[0]}}}{words[1]}", 100 if wraps else np.inf
        return Times(values, lambda times: [template.format(round(t % wrap)) for t in times])
    year = int(widths[1] > widths[0] or (widths[1] == widths[0] and "y" in words[1].lower()))
    if widths[year] not in (2, 4) or numbers[1 - year].max() > 53:
        return None
    slots = ["{year}" if widths[year] == 4 else "{short:02}", f"{{part:0{widths[1 - year]}}}"]
    template = words[0] + slots[year] + words[1] + slots[1 - year] + words[2]
    return _parts_of_years(_with_century(numbers[year]), numbers[1 - year], text, template)


def _with_century(years: np.ndarray) -> np.ndarray:
    return years if years.max() > 99 else years + np.where(years < 50, 2000, 1900)


def _parts_in_a_year(years: np.ndarray, parts: np.ndarray, hint: str) -> int:
    """The most that a finished year had; within one year, what the name or the numbers suggest."""
    most, hint = int(parts.max()), hint.lower()
    if most > 13 or re.search(r"week|wk|\bk?w\b|\dw", hint):
        return 52 if most > 26 or years.min() == years.max() else most
    if re.search(r"q|trim", hint) and most <= 4:
        return 4
    if years.min() < years.max() and most in (2, 3, 4, 6, 13):
        return most
    return 13 if most == 13 else 4 if most <= 4 and "m" not in hint else 12


def _parts_of_years(years: np.ndarray, parts: np.ndarray, like: pd.Series, template: str) -> Times:
    """Numbered weeks, months, quarters or other periods. `template` spells a year and a part."""
    years, parts = years.astype(int), parts.astype(int)
    literal = re.sub(r"\{[^}]*\}", " ", template)
    count = _parts_in_a_year(years, parts, f"{like.name} {literal}".replace("_", " "))

    def label(year: int, part: int) -> str:
        return template.format(year=year, short=year % 100, part=part)

    if 12 % count == 0 and parts.min() >= 1 and "fy" not in literal.lower():
        months = 12 // count
        starts = (12 * (years - 1970) + months * (parts - 1)).astype("datetime64[M]")
        return Times(
            pd.Series(starts.astype("datetime64[us]"), like.index),
            lambda times: [label(time.year, (time.month - 1) // months + 1) for time in times],
        )
    if count == 52 and (mondays := _iso_mondays(years, parts)) is not None:
        return Times(
            pd.Series(mondays, like.index),
            lambda times: [label(*time.isocalendar()[:2]) for time in times],
        )
    return _counter(years, parts, max(count, parts.max()), like, label)


def _iso_mondays(years: np.ndarray, weeks: np.ndarray) -> np.ndarray | None:
    """None if the weeks are numbered in another way, such as always 52 to a year."""
    cells = pd.Series(100 * years + weeks).astype(str) + "1"
    mondays = pd.to_datetime(cells, format="%G%V%u", errors="coerce")
    if mondays.hasnans or (mondays.dt.isocalendar().week != weeks).any():
        return None
    spanned = pd.date_range(mondays.min(), mondays.max(), freq="7D").isocalendar().week
    return None if spanned.max() > weeks.max() else mondays.to_numpy("datetime64[us]")


def _counter(
    years: np.ndarray,
    parts: np.ndarray,
    count: int,
    like: pd.Series,
    label: Callable[[int, int], str],
) -> Times:
    first = min(parts.min(), 1)
    count += 1 - first

    def spell(times: pd.Series) -> list[str]:
        return [label(round(time) // count, round(time) % count + first) for time in times]

    return Times(pd.Series(count * years + parts - first, like.index, float), spell, season=count)


def _from_columns(columns: pd.DataFrame, order: DateOrder | None) -> Times:
    """A year and its parts, or a date and a time of day, in any order of the columns."""
    text = columns.apply(lambda cells: cells.astype(str).str.strip().str.removesuffix(".0"))
    joined = text.iloc[:, 0].str.cat(text.iloc[:, 1:], SEPARATOR).rename(" ".join(columns))
    numbers = text.apply(_as_number)
    years = [name for name, values in numbers.items() if values.between(*_YEARS).all()]
    others = [name for name in columns if name not in years[:1]]
    if years and len(others) == 1 and not numbers[others[0]].hasnans:
        if numbers[others[0]].max() > 53:
            times = pd.to_datetime(numbers[years[0]] * 1000 + numbers[others[0]], format="%Y%j")
        elif text[others[0]].str.contains(r"\d").all():
            return _year_and_part(text, numbers, years[0], others[0])
        else:
            times = _assembled(numbers, years[0], others)
    elif years and not numbers.isna().any(axis=None):
        times = _assembled(numbers, years[0], others)
    elif columns.shape[1] == 2:
        return _date_and_clock(columns, text, order)
    else:
        raise _not_one_time(columns)
    if written_like(times.head(1), joined, times) is None:
        raise _not_one_time(columns)
    return Times(times, lambda later: written_like(later, joined, times) or [])


def _as_number(cells: pd.Series) -> pd.Series:
    """The one number in each cell, or the number of the month that it names."""
    digits = pd.to_numeric(cells.str.extract(r"^[^\d:]*(\d+)[^\d:]*$")[0])
    return digits.fillna(month_numbers(cells))


def _year_and_part(text: pd.DataFrame, numbers: pd.DataFrame, year: str, part: str) -> Times:
    width = text[part].str.count(r"\d").min()
    slots = {year: "{year}", part: f"{{part:0{width}}}"}
    template = SEPARATOR.join(re.sub(r"\d+", slots[name], text[name].iloc[0]) for name in text)
    return _parts_of_years(numbers[year].to_numpy(), numbers[part].to_numpy(), text[part], template)


def _assembled(numbers: pd.DataFrame, year: str, others: list[str]) -> pd.Series:
    units = ["month", "day", "hour", "minute", "second"][: len(others)]
    named = {unit: name for unit in units for name in others if name.lower().startswith(unit[:3])}
    unnamed = iter(name for name in others if name not in named.values())
    fields = {unit: numbers[named.get(unit) or next(unnamed)] for unit in units}
    times = pd.to_datetime(
        pd.DataFrame({"year": numbers[year], "day": 1} | fields), errors="coerce"
    )
    if times.hasnans:
        raise AnydimError(
            f"{place(numbers, times.isna().argmax())}: {', '.join(numbers)} make no date; "
            "correct it, or name them in the order year, month, day"
        )
    return times


def _date_and_clock(columns: pd.DataFrame, text: pd.DataFrame, order: DateOrder | None) -> Times:
    pattern = r"^(\d\d?)(?::(\d\d)(?::(\d\d))?)?$"
    clocks = [name for name in text if text[name].str.match(pattern).all()]
    if len(clocks) != 1:
        raise _not_one_time(columns)
    days = read_times([columns[name] for name in columns if name not in clocks], order, ".")
    if days.values.dtype.kind != "M":
        raise _not_one_time(columns)
    clock = text[clocks[0]]
    seconds = clock.str.extract(pattern).fillna("0").astype(int) @ [3600, 60, 1]
    # Markets number a day's hours from 1 to 24, each by its end.
    early = int(seconds[seconds > 0].min()) if seconds.max() == 86_400 else 0
    width, fields = clock.str.extract(pattern)[0].str.len().min(), clock.iloc[0].count(":")

    def spell(times: pd.Series) -> list[str]:
        dates = times.dt.normalize()
        passed = (times - dates).dt.total_seconds().astype(int) + early
        clocked = [
            f"{s // 3600:0{width}}" + f":{s // 60 % 60:02}:{s % 60:02}"[: 3 * fields]
            for s in passed
        ]
        cells = [days.spell(dates), clocked][:: 1 if clocks[0] == text.columns[1] else -1]
        return [SEPARATOR.join(pair) for pair in zip(*cells, strict=True)]

    return Times(days.values + pd.to_timedelta(seconds - early, "s"), spell)


def _not_one_time(columns: pd.DataFrame) -> AnydimError:
    return AnydimError(
        f"cannot read {', '.join(map(repr, columns))} as one time; give a year with its month, "
        "quarter or week, or a year, month and day, or a date and an hour"
    )
