"""The effect of inputs on a series: a Bayesian regression whose errors are themselves a series.

Whatever the series' own past would have predicted is filtered out of the target and the inputs
alike (Cochrane and Orcutt's method), so that a shared trend or season is not taken for an effect.
Each block of columns has its own prior variance, which the evidence sets, and may set to zero.
"""

from dataclasses import dataclass

import numpy as np

from anydim.models.series_np.seasons import Cycles
from anydim.models.series_np.smoothing import Discounting, delayed, without_blanks

_LONGEST, _MOST_LAG = 5000, 60
#: A correlation this many standard errors from zero is no accident, though many lags are tried.
_SIGNIFICANT = 4.0


@dataclass(frozen=True)
class Fit:
    effect: np.ndarray
    variance: np.ndarray
    #: The coefficients of each block.
    coefficients: list[np.ndarray]
    #: The typical size of what neither the inputs nor the past explain.
    noise: float


def regress(y: np.ndarray, blocks: list[np.ndarray], seasons: tuple[float, ...], lead: int) -> Fit:
    """`blocks` are (columns, steps), where the steps begin with those of `y`.

    The past is what was known `lead` steps before.
    """
    x = np.concatenate(blocks)
    owner = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    x = x - x[:, max(0, len(y) - 50 * lead) : len(y)].mean(1, keepdims=True)
    columns = np.vstack([x[:, : len(y)], y])[:, -_LONGEST:]
    pasts, rows = _pasts(columns, seasons, lead)
    columns, pasts = columns[:, rows], pasts[..., rows]

    coefficients, weights = np.zeros(len(x)), np.ones(columns.shape[1])
    for _ in range(4):
        mix = np.append(-coefficients, 1)
        filtered = columns - np.tensordot(
            _least_squares(mix @ pasts, mix @ columns, weights), pasts, 1
        )
        filtered -= (filtered @ weights / weights.sum())[:, None]
        errors = mix @ filtered
        overlap = np.clip(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300), 0, 0.9)
        worth = (1 - overlap) / (1 + overlap) if lead > 1 else 1.0
        gram = worth * (filtered * weights) @ filtered.T
        coefficients, covariance = _relevant(gram, owner, worth * len(weights) - len(pasts) / 2)
        errors = np.append(-coefficients, 1) @ filtered
        noise = float(np.abs(errors).mean()) + 1e-300
        weights = 1 / np.maximum(1, np.abs(errors) / (2 * noise))
    by_block = [coefficients[owner == block] for block in range(len(blocks))]
    return Fit(coefficients @ x, ((covariance @ x) * x).sum(0), by_block, noise)


def leading_lags(y: np.ndarray, x: np.ndarray, seasons: tuple[float, ...]) -> list[int]:
    """Up to three lags at which surprises in `x` have been followed by surprises in `y`."""
    surprises = []
    for values in (y[-_LONGEST:], x[-_LONGEST:]):
        pasts, rows = _pasts(values[None], seasons, 1)
        seen, past = values[rows], pasts[:, 0, rows]
        errors = seen - _least_squares(past, seen, np.ones(len(seen))) @ past
        errors = errors - errors.mean()
        errors = errors.clip(*(3 * errors.std() * np.array([-1, 1])))
        surprises.append(np.zeros(len(values)))
        surprises[-1][rows] = errors / (errors.std() + 1e-300)
    later, earlier = surprises
    lags = np.arange(1, min(_MOST_LAG, len(later) // 4) + 1)
    strength = np.array(
        [abs(later[lag:] @ earlier[:-lag]) / np.sqrt(len(later) - lag) for lag in lags]
    )
    return [int(lags[n]) for n in np.argsort(-strength)[:3] if strength[n] > _SIGNIFICANT]


def _pasts(
    columns: np.ndarray, seasons: tuple[float, ...], lead: int
) -> tuple[np.ndarray, np.ndarray]:
    """Summaries of each column's past, (summaries, columns, steps), and the steps to fit on."""
    steps, seen = columns.shape[1], np.isfinite(columns[-1])
    columns = np.where(seen, columns, np.nan)
    discounting = Discounting(columns[-1])
    pasts = [delayed(discounting.mean(columns, rate), lead) for rate in (0.999, 0.3, 0.04)]
    pasts.append(pasts[0] - delayed(pasts[0], 1))
    first = lead
    for lag in (round(length) for length in seasons if 2.5 * length < steps):
        cycles = Cycles(lag, steps)
        table = cycles.fold(columns)
        for rate in (0.6, 0.1):
            profile = delayed(
                cycles.unfold(Discounting(table[-1]).mean(table, rate)), lag * -(-lead // lag)
            )
            pasts += [profile, delayed(profile, lead)]
        first = lag + lead
    return without_blanks(np.array(pasts)), np.flatnonzero(seen & (np.arange(steps) >= first))


def _least_squares(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    x = x - (x @ weights / weights.sum())[:, None]
    gram = (x * weights) @ x.T
    ridge = (1e-6 * np.trace(gram) / len(gram) + 1e-300) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, (x * weights) @ y)


def _relevant(gram: np.ndarray, owner: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and covariance under MacKay's automatic relevance determination.

    `gram` holds the products of the inputs and, last, the target, over `count` independent rows.
    """
    inputs, products, total = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1] + 1e-300
    size = np.bincount(owner, np.diag(inputs)) / np.bincount(owner) + 1e-9 * max(count, 1)
    penalties, noise = size / max(count, 1), total / max(count, 1)
    for _ in range(15):
        inverse = np.linalg.inv(inputs + np.diag(penalties[owner]))
        mean = inverse @ products
        fitted = np.bincount(owner, 1 - penalties[owner] * np.diag(inverse))
        left = max(total - 2 * mean @ products + mean @ inputs @ mean, 1e-9 * total)
        noise = left / max(count - fitted.sum(), 1)
        # The factor asks for more evidence than chance gives, so that idle inputs drop out.
        wanted = 1.5 * fitted * noise / (np.bincount(owner, mean**2) + 1e-300)
        penalties = wanted.clip(1e-8 * size, 1e6 * size)
    kept = (fitted > 0.02)[owner]
    return mean * kept, noise * inverse * np.outer(kept, kept)
