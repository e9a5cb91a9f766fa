"""Finding the most promising point: score many candidates, then climb from the best few."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from anydim.core.process import Posterior
from anydim.optimize.acquisition import Improvement
from anydim.optimize.outcomes import Feasibility
from anydim.optimize.region import Region
from anydim.optimize.surrogate import Surrogate

_SPREAD, _NEARBY, _LEADERS = 256, 256, 4
_CLIMBERS, _CLIMBS = 6, 3
_STRIDES = np.array([0.15, 0.5, 1.5, 4.0])
_ROWS_AT_ONCE = 512
_ELBOW_ROOM = 0.04  # around a pending point, as a share of each range
_TOO_CLOSE = 0.1  # as a share of that room
_SAME = 1e-9
_NEXT_TO_NOTHING = 1e-3  # on a scale where most results lie within ±1
_BOLD = 4.0  # deviations


@dataclass(frozen=True)
class Worth:
    """The acquisition value of rows of positions, lowered near the points that are pending."""

    surrogate: Surrogate
    posterior: Posterior
    #: None while no point keeps the limits: all that counts is then to find one.
    improvement: Improvement | None
    feasibility: Feasibility
    pending: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        pieces = self.surrogate.network.cast(rows).split(_ROWS_AT_ONCE)
        with torch.inference_mode():
            return torch.cat([self._of(piece) for piece in pieces]).cpu().numpy()

    def bolder(self, best: np.ndarray) -> "Worth | None":
        """If even the `best` row is expected to gain next to nothing, a far more hopeful view."""
        gain = self.improvement
        if gain is None or gain.optimism is not None or not gain.is_plain:
            return None
        if self(best[None])[0] > np.log(_NEXT_TO_NOTHING):
            return None
        gain = copy.copy(gain)
        gain.optimism = _BOLD
        return replace(self, improvement=gain)

    def with_gradient(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.enable_grad():
            at = self.surrogate.network.cast(rows).requires_grad_()
            worth = self._of(at)
            gradient = torch.autograd.grad(worth.sum() + 0 * at.sum(), at)[0]
        return worth.detach().cpu().numpy(), gradient.nan_to_num().cpu().numpy()

    def _of(self, rows: Tensor) -> Tensor:
        worth = self.feasibility(rows)
        if self.improvement:
            worth = worth + self.improvement(self.surrogate.predict(self.posterior, rows))
        if len(self.pending):
            # Under noise a guess removes little doubt, so alone it would not keep a batch apart.
            gaps = (rows[:, None] - rows.new_tensor(self.pending)).nan_to_num().square()
            squared = gaps.clamp(max=1).mean(-1) / _ELBOW_ROOM**2
            worth = worth + (1e-12 - (-squared).expm1()).log().sum(-1)
            # A model that is sure of one spot would outweigh any gentle penalty.
            worth = worth - 1e15 * (squared < _TOO_CLOSE**2).any(-1)
        return worth.nan_to_num(-torch.inf)


def best_in_region(
    worth: Worth, region: Region, ranked: np.ndarray, taken: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`ranked` holds the rows with results, best first. None of `taken` recurs if others remain."""
    rows = np.vstack([region.draw(_SPREAD, rng), _nearby(ranked[:_LEADERS], region, rng)])
    rows = np.unique(rows, axis=0)
    if (new := is_new(rows, taken)).any():
        rows = rows[new]
    values = worth(rows)
    leaders = rows[np.argsort(-values)[:_CLIMBERS]]
    ends, heights = _climb(worth, region, leaders, taken)
    return np.vstack([rows, ends])[np.concatenate([values, heights]).argmax()]


def farthest(rows: np.ndarray, taken: np.ndarray) -> int:
    """Of a few random rows, the one farthest from all `taken`: Mitchell's best-candidate rule."""
    return int(_distances(rows, taken).argmax())


def is_new(rows: np.ndarray, taken: np.ndarray) -> np.ndarray:
    return _distances(rows, taken) > _SAME


def _distances(rows: np.ndarray, taken: np.ndarray) -> np.ndarray:
    rows, taken = np.nan_to_num(rows, nan=-1), np.nan_to_num(taken, nan=-1)
    pieces = np.array_split(rows, 1 + len(rows) * len(taken) // 2**22)
    return np.concatenate([cdist(piece, taken).min(1, initial=np.inf) for piece in pieces])


def _nearby(leaders: np.ndarray, region: Region, rng: np.random.Generator) -> np.ndarray:
    """The leaders with some of their settings changed, by a little or by a lot."""
    rows = leaders[rng.geometric(0.5, _NEARBY).clip(max=len(leaders)) - 1]
    others = np.resize(region.draw(_NEARBY, rng), rows.shape)
    sizes = np.exp(rng.uniform(np.log(0.005), np.log(0.4), (_NEARBY, 1)))
    changed = rng.random(rows.shape) < rng.uniform(1 / rows.shape[1], 1, (_NEARBY, 1))
    moved = np.where(region.space.categorical, others, rows + sizes * rng.normal(size=rows.shape))
    changed &= ~region.space.categorical | (rng.random(rows.shape) < 0.3)
    rows = region.repair(np.where(np.isnan(rows), others, np.where(changed, moved, rows)))
    return rows[region.holds(rows)]


def _climb(
    worth: Worth, region: Region, rows: np.ndarray, taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Projected gradient ascent. One call tries several strides from each row, and the gradient at
    the best of them is the next direction."""
    movable = ~region.fixed & ~region.space.categorical
    values, gradients = worth.with_gradient(rows)
    strides, each = np.full(len(rows), 0.04), np.arange(len(rows))
    directions = np.zeros_like(rows)
    for left in reversed(range(_CLIMBS)):
        blocked = np.where(gradients > 0, rows >= 1, rows <= 0)
        gradients = gradients * (movable & ~blocked)
        if not gradients.any():
            break
        # Some of the last direction damps the zigzag along a narrow ridge.
        directions = _unit(_unit(gradients) + 0.5 * directions)
        steps = (strides[:, None] * _STRIDES)[..., None] * directions[:, None]
        tried = region.repair((rows[:, None] + steps).reshape(-1, rows.shape[1]))
        heights, slopes = worth.with_gradient(tried) if left else (worth(tried), 0 * tried)
        heights = np.where(region.holds(tried) & is_new(tried, taken), heights, -np.inf)
        choice = heights.reshape(len(rows), -1).argmax(1)
        best = each * len(_STRIDES) + choice
        rose = heights[best] > values
        rows = np.where(rose[:, None], tried[best], rows)
        gradients = np.where(rose[:, None], slopes[best], gradients)
        values = np.maximum(values, heights[best])
        strides = strides * np.where(rose, _STRIDES[choice], 0.1)
    return rows, values


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
