"""The holidays that the user names: a country's, or a list of their own."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from holidays import HolidayBase, country_holidays

from anydim.core.errors import AnydimError
from anydim.forecasting.calendar import DAY, UNIT, local_counts
from anydim.forecasting.labels import read_labels
from anydim.tables.encoding.columns import as_frame


def holidays_between(holidays: Any, first: int, last: int) -> dict[int, str]:
    """The name of each holiday, by its day since 1970, for the years of two counts of time."""
    years = np.array([first, last]).view(UNIT).astype("datetime64[Y]").astype(int) + 1970
    span = range(max(years[0] - 1, 1), min(years[1] + 2, 10_000))
    if isinstance(holidays, str):
        return _of_country(holidays.upper(), span)
    if isinstance(holidays, HolidayBase):
        for year in span:
            holidays.get(
                f"{year:04}-01-01"
            )  # it fills itself with each year that it is asked about
    if isinstance(holidays, Mapping):
        holidays = pd.DataFrame({"date": list(holidays), "name": list(holidays.values())})
    elif isinstance(holidays, list | tuple | set | pd.Index | np.ndarray):
        holidays = pd.DataFrame({"date": list(holidays)})
    return _of_frame(as_frame(holidays))


@lru_cache(32)
def _of_country(code: str, years: range) -> dict[int, str]:
    country, _, region = code.partition("-")
    try:
        listed = country_holidays(country, region or None, years)
    except NotImplementedError as error:
        raise AnydimError(
            f"no holidays are known for {code!r}; give a country's code such as US, a region's "
            "such as DE-BY, or a table of dates"
        ) from error
    days = np.array(list(listed), "datetime64[D]").astype(int).tolist()
    return dict(zip(days, listed.values(), strict=True))


def _of_frame(frame: pd.DataFrame) -> dict[int, str]:
    """The first column of dates, and the first other column of text for their names."""
    if frame.empty:
        return {}
    for column in frame:
        try:
            dates = read_labels(frame[column], None, ".").values
        except AnydimError:
            if frame.shape[1] == 1:
                raise
            continue
        if dates.dtype.kind == "M":
            text = [name for name in frame if name != column and frame[name].dtype.kind in "OU"]
            names = frame[text[0]].astype(str) if text else ["holiday"] * len(frame)
            return dict(zip((local_counts(dates) // DAY).tolist(), names, strict=True))
    raise AnydimError("the table of holidays needs a column of dates, and may have one of names")
