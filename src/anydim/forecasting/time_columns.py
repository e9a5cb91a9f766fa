"""A time that is spread over several columns."""

import re

import pandas as pd

from anydim.core.errors import AnydimError, CellError
from anydim.files.date_spelling import SEPARATOR, written_like
from anydim.files.dates import DateOrder
from anydim.files.wide_series import month_numbers
from anydim.forecasting.labels import check_filled, read_labels
from anydim.forecasting.numbered_periods import (
    YEARS,
    fiscal_years,
    numbered_periods,
    parts_of_years,
)
from anydim.forecasting.times import Times, place


def read_time_columns(columns: pd.DataFrame, order: DateOrder | None) -> Times:
    """A year and its parts, or a date and a time of day, in any order of the columns."""
    for _, values in columns.items():
        check_filled(values)
    text = columns.apply(lambda cells: cells.astype(str).str.strip().str.removesuffix(".0"))
    joined = text.iloc[:, 0].str.cat(text.iloc[:, 1:], SEPARATOR).rename(" ".join(columns))
    numbers = text.apply(_as_number)
    if columns.shape[1] == 2 and (fiscal := _fiscal_months(text, numbers)):
        return fiscal
    years = [name for name, values in numbers.items() if values.between(*YEARS).all()]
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
        return (
            fiscal_years(joined)
            or numbered_periods(joined)
            or _date_and_clock(columns, text, order)
        )
    else:
        raise _not_one_time(columns)
    if written_like(times.head(1), joined, times) is None:
        raise _not_one_time(columns)
    return Times(times, lambda later: written_like(later, joined, times) or [])


def _fiscal_months(text: pd.DataFrame, numbers: pd.DataFrame) -> Times | None:
    """A year and a month, where the rows go from December to January within one year."""
    found = [name for name in text if set(numbers[name]) == set(range(1, 13))]
    if len(found) != 1:
        return None
    months, years = numbers[found[0]].to_numpy(int), text.drop(columns=found).iloc[:, 0]
    same = years.to_numpy()[1:] == years.to_numpy()[:-1]
    turns = (months[:-1] == 12) & (months[1:] == 1)
    if not turns.any() or not same[turns].all():
        return None
    first = int(months[(~same).argmax() + 1] if not same.all() else months[0])
    read, names = read_labels(years, None, "."), dict(zip(months, text[found[0]], strict=True))
    if read.values.dtype.kind == "M" or first == 1:
        return None

    def spell(times: pd.Series) -> list[str]:
        cells = [read.spell(times // 12), [names[int(time + first - 1) % 12 + 1] for time in times]]
        ordered = cells[::-1] if found[0] == text.columns[0] else cells
        return [SEPARATOR.join(pair) for pair in zip(*ordered, strict=True)]

    return Times(12 * read.values + (months - first) % 12, spell, season=12)


def _as_number(cells: pd.Series) -> pd.Series:
    """The one number in each cell, or the number of the month that it names."""
    digits = pd.to_numeric(cells.str.extract(r"^[^\d:]*(\d+)[^\d:]*$")[0])
    return digits.fillna(month_numbers(cells))


def _year_and_part(text: pd.DataFrame, numbers: pd.DataFrame, year: str, part: str) -> Times:
    width = text[part].str.count(r"\d").min()
    slots = {year: "{year}", part: f"{{part:0{width}}}"}
    template = SEPARATOR.join(re.sub(r"\d+", slots[name], text[name].iloc[0]) for name in text)
    return parts_of_years(numbers[year].to_numpy(), numbers[part].to_numpy(), text[part], template)


def _assembled(numbers: pd.DataFrame, year: str, others: list[str]) -> pd.Series:
    units = ["month", "day", "hour", "minute", "second"][: len(others)]
    named = {unit: name for unit in units for name in others if name.lower().startswith(unit[:3])}
    unnamed = iter(name for name in others if name not in named.values())
    fields = {unit: numbers[named.get(unit) or next(unnamed)] for unit in units}
    times = pd.to_datetime(
        pd.DataFrame({"year": numbers[year], "day": 1} | fields), errors="coerce"
    )
    if times.hasnans:
        raise CellError(
            f"{place(numbers, times.isna().argmax())}: {', '.join(numbers)} make no date; "
            "correct it, or name them in the order year, month, day",
            times.index[times.isna()],
        )
    return times


def _date_and_clock(columns: pd.DataFrame, text: pd.DataFrame, order: DateOrder | None) -> Times:
    pattern = r"^(\d\d?)(?::(\d\d)(?::(\d\d))?)?$"
    clocks = [name for name in text if text[name].str.match(pattern).all()]
    if len(clocks) != 1:
        raise _not_one_time(columns)
    days = read_labels(columns.drop(columns=clocks).iloc[:, 0], order, ".")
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
