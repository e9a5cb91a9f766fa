"""Batches of synthetic tables."""

import numpy as np
import torch
from pydantic import PositiveInt

from anydim.core.random import integer
from anydim.core.task import Task
from anydim.tasks.source import Source
from anydim.tasks.tables.draws import log_uniform, pick, standardise
from anydim.tasks.tables.functions import draw_function, draw_relevance, linear
from anydim.tasks.tables.inputs import draw_design
from anydim.tasks.tables.outputs import measure


class Tables(Source):
    """Tables of one shape a batch. `batch_size` is for 48 rows of 6 columns; it follows the cost.

    They are drawn with NumPy on the CPU, whatever the generator's device.
    """

    rows: tuple[PositiveInt, PositiveInt] = (2, 256)
    columns: tuple[PositiveInt, PositiveInt] = (1, 128)
    queries: PositiveInt = 32

    def __call__(self, generator: torch.Generator) -> Task:
        rng = np.random.default_rng(integer(0, 2**62, generator))
        rows = _size(rng, self.rows, usual=(10, 160), share=0.7)
        width = _size(rng, self.columns, usual=(2, 14), share=0.62)
        outputs = pick(rng, {1: 88, 2: 6, 3: 4, 5: 2})
        categorical = rng.random(width) < pick(rng, {0.0: 70, 0.25: 25, 0.7: 5})
        cost = outputs * ((rows + self.queries) * (width + 10) + rows**2 / 6)
        count = round(self.batch_size * (1664 / cost) ** 0.6) or 1

        tables = [self._table(rng, rows, categorical, outputs) for _ in range(count)]
        x, y = (
            torch.tensor(np.stack(part), device=generator.device).float()
            for part in zip(*tables, strict=True)
        )
        flags = torch.tensor(categorical, device=generator.device)
        return Task(x[:, :rows], y[:, :rows], x[:, rows:], y[:, rows:], categorical=flags)

    def _table(
        self, rng: np.random.Generator, rows: int, categorical: np.ndarray, outputs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        total = rows + self.queries
        # Spare rows give a small table a population to be scaled on.
        drawn = max(total, 64)
        far = self.queries // 5 if rng.random() < (0.15 if len(categorical) <= 2 else 0.05) else 0
        x, causes, typical = draw_design(rng, drawn, categorical, far)
        straight = rng.random() < (0.15 if far else 0.05)
        if straight:  # exactly linear in the columns as they are shown, as a calibration is
            causes = np.where(categorical, causes, standardise(x, typical).clip(-60, 60))
        y = _outputs(rng, causes, typical, outputs, straight)
        if x.shape[1] > 1 and rng.random() < 0.12:
            _add_symptom(rng, x, y[:, 0], categorical)

        order = np.arange(drawn)[-total:]
        # Some queries lie past one end of a column: a forecast.
        if not far and rng.random() < (0.2 if x.shape[1] == 1 else 0.06):
            key = x[order, rng.integers(x.shape[1])] * pick(rng, {1: 3, -1: 1})
            beyond = int(min(self.queries, max(1, rows * rng.uniform(0.1, 0.6))))
            order = order[np.argsort(key, kind="stable")]
            order[:-beyond] = rng.permutation(order[:-beyond])
        x, y = x[order], y[order]

        if x.shape[1] <= 32 and rng.random() < 0.1:
            rates = rng.uniform(0.03, 0.4) * (rng.random(x.shape[1]) < pick(rng, {0.4: 1, 1.0: 1}))
            x[rng.random(x.shape) < rates] = np.nan
        if outputs > 1:
            y[rng.random(y.shape) < rng.uniform(-0.5, 0.6, outputs)] = np.nan
        return x, y


def _size(
    rng: np.random.Generator, limits: tuple[int, int], usual: tuple[int, int], share: float
) -> int:
    """Log-uniform, over the usual range for a share of the draws."""
    low, high = np.clip(usual, *limits) if rng.random() < share else limits
    if limits[0] == 1 and rng.random() < 0.08:
        return 1
    return int(log_uniform(rng, low, high + 1))


def _outputs(
    rng: np.random.Generator, causes: np.ndarray, typical: int, count: int, straight: bool
) -> np.ndarray:
    """Outputs of one table mostly depend on the same columns, and often alike."""
    relevance, shared_noise = draw_relevance(rng, causes.shape[1]), rng.normal(size=len(causes))
    first = (
        linear(rng, causes, relevance)
        if straight
        else draw_function(rng, causes, relevance, typical)
    )
    signals = [standardise(first, typical)]
    for _ in range(count - 1):
        own = relevance if rng.random() < 0.75 else draw_relevance(rng, causes.shape[1])
        signal = rng.normal() * signals[0] + draw_function(rng, causes, own, typical)
        signals.append(standardise(signal, typical))
    return np.stack(
        [measure(rng, signal, causes, shared_noise, not straight) for signal in signals], -1
    )


def _add_symptom(
    rng: np.random.Generator, x: np.ndarray, y: np.ndarray, categorical: np.ndarray
) -> None:
    """Make one column follow from the output, as a second measurement of a sample does."""
    column = rng.integers(x.shape[1])
    if not categorical[column]:
        ranked = standardise(np.arcsinh(standardise(y, len(y))), len(y))
        symptom = ranked + log_uniform(rng, 0.2, 2) * rng.normal(size=len(y))
        x[:, column] = np.exp(symptom.clip(-6, 6) * 0.5) if rng.random() < 0.5 else symptom
