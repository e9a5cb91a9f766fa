"""The DANP paper's blood-pressure task: a stay's later mean pressures from its earlier ones."""

import zlib
from functools import cached_property
from pathlib import Path
from typing import Literal

import pandas as pd
import torch

from anydim import Task
from anydim.core.random import integer, on_cpu
from anydim.tasks import Source

#: Each signal's plausible range. The paper gives no scaling; this range becomes [−1, 1].
RANGES = {
    "heart_rate": (20, 200),
    "resp_rate": (2, 60),
    "spo2": (60, 100),
    "temperature": (32, 42),
    "map": (10, 210),
}
MIMIC_ITEMS = {
    "heart_rate": (211, 220045),
    "resp_rate": (615, 618, 220210, 224690),
    "spo2": (646, 220277),
    "temperature": (676, 223762, 678, 223761),
    "map": (52, 443, 456, 6702, 220052, 220181, 225312),
}
FAHRENHEIT = (678, 223761)
FEWEST_ROWS, MOST_ROWS = 10, 50
#: "fit" and "validation" divide "train": weights chosen on the patients that they were fitted to
#: are those that remember them best.
EIGHTHS = {"test": (0, 4), "train": (1, 2, 3, 5, 6, 7), "validation": (1,), "fit": (2, 3, 5, 6, 7)}


def read_vitals(path: Path) -> pd.DataFrame:
    """A row for each stay and minute. `map` is the arterial pressure, or else the cuff's."""
    frame = _read_chartevents(path) if "CHARTEVENTS" in path.name.upper() else pd.read_csv(path)
    frame["stay"] = frame.get("stay", frame.patient)
    signals = {name: ends for name, ends in RANGES.items() if name in frame}
    for name, ends in (signals | {"nibp_map": RANGES["map"]}).items():
        if name in frame:
            frame[name] = frame[name].where(frame[name].between(*ends))
    frame["map"] = frame["map"].fillna(frame.get("nibp_map", frame["map"]))
    return frame.sort_values(["stay", "minutes"])[["patient", "stay", "minutes", *signals]]


def in_split(patients: pd.Series, split: str) -> pd.Series:
    """Each patient has a fixed eighth, with all their stays."""
    return patients.map(lambda patient: zlib.crc32(str(patient).encode()) % 8 in EIGHTHS[split])


class Pressure(Source):
    """Windows of consecutive readings. An input keeps its last value until it is measured again."""

    path: Path
    inputs: tuple[str, ...]
    split: Literal["train", "fit", "validation", "test"] = "train"

    @cached_property
    def stays(self) -> list[torch.Tensor]:
        frame, columns = read_vitals(self.path), [*self.inputs, "map"]
        frame = frame[in_split(frame.patient, self.split)]
        frame[list(self.inputs)] = frame.groupby("stay")[list(self.inputs)].ffill()
        frame = frame.dropna(subset=columns)
        for name in RANGES.keys() & set(columns):
            low, high = RANGES[name]
            frame[name] = 2 * (frame[name] - low) / (high - low) - 1
        stays = (rows[columns].to_numpy() for _, rows in frame.groupby("stay"))
        return [torch.tensor(rows).float() for rows in stays if len(rows) >= FEWEST_ROWS]

    def __call__(self, generator):
        device, generator = generator.device, on_cpu(generator)
        length, problems = integer(FEWEST_ROWS, MOST_ROWS, generator), []
        for _ in range(self.batch_size):
            rows = self.stays[integer(0, len(self.stays), generator)]
            rows = rows[integer(0, max(1, len(rows) - length), generator) :][:length].clone()
            now = integer(5, len(rows) - 4, generator)
            if "minutes" in self.inputs:  # in days from the last observation
                clock = self.inputs.index("minutes")
                rows[:, clock] = (rows[:, clock] - rows[now - 1, clock]) / 1440
            problems.append((rows[:now, :-1], rows[:now, -1:], rows[now:, :-1], rows[now:, -1:]))
        return Task.ragged(*zip(*problems, strict=True)).to(device)


def _read_chartevents(path):
    signal = {item: name for name, items in MIMIC_ITEMS.items() for item in items}
    wanted = {"SUBJECT_ID", "ICUSTAY_ID", "ITEMID", "CHARTTIME", "VALUENUM", "ERROR"}
    chunks = pd.read_csv(path, usecols=lambda name: name.upper() in wanted, chunksize=10**6)
    chunks = (chunk.rename(columns=str.upper) for chunk in chunks)
    events = pd.concat(c[c.ITEMID.isin(signal) & c.ERROR.fillna(0).eq(0)] for c in chunks)
    events = events.assign(
        minutes=(pd.to_datetime(events.CHARTTIME) - pd.Timestamp(0)) / pd.Timedelta(minutes=1),
        signal=events.ITEMID.map(signal),
        value=events.VALUENUM.mask(events.ITEMID.isin(FAHRENHEIT), (events.VALUENUM - 32) / 1.8),
    ).rename(columns={"SUBJECT_ID": "patient", "ICUSTAY_ID": "stay"})
    events["minutes"] -= events.groupby("stay").minutes.transform("min")
    return events.pivot_table("value", ["patient", "stay", "minutes"], "signal").reset_index()
