"""What trying a point is worth. Costs are minimised, and objectives are on the first axis."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from anydim.core.mixtures import Mixture
from anydim.core.predictive import Predictive

_MOST_BOXES = 300
_FAR = 1e3  # below any tamed cost


def is_pareto(costs: np.ndarray) -> np.ndarray:
    """Which of (rows, objectives) no other row beats in one objective and equals in the rest."""
    front, waiting = np.zeros(len(costs), dtype=bool), np.flatnonzero(~np.isnan(costs).any(1))
    waiting = waiting[np.lexsort(costs[waiting].T)]
    while len(waiting):
        best, rest = costs[waiting[0]], costs[waiting]
        front[waiting[(rest == best).all(1)]] = True
        waiting = waiting[(rest < best).any(1)]
    return front


class Improvement:
    """The log of the expected gain in hypervolume over `costs`, (rows, objectives).

    The region that no row dominates is cut into boxes. With independent objectives, a box [l, u]
    adds Π_j (E(u_j − y_j)₊ − E(l_j − y_j)₊). One objective leaves one box, and so the expected
    improvement. With `optimism`, the gain is that of the mean less so many deviations, which ranks
    points as the confidence bound does.
    """

    def __init__(self, costs: np.ndarray, optimism: float | None = None) -> None:
        self.optimism = optimism
        front = np.unique(costs[is_pareto(costs)], axis=0)
        reference = front.max(0) + 0.1 * np.ptp(costs, axis=0) + 1e-3
        most = max(2, int(_MOST_BOXES ** (1 / max(1, costs.shape[1] - 1))))
        front = front[np.unique(np.linspace(0, len(front) - 1, most).round().astype(int))]
        boxes = torch.tensor(np.array(_free_boxes(front, reference)))
        self.lower, self.upper = boxes[..., None, None].unbind(1)

    def __call__(self, p: Predictive) -> Tensor:
        """`p` is (objectives, points, 1); the result is (points,)."""
        if self.optimism is not None:
            bound = (p.mean - self.optimism * p.std)[..., None]
            p = Mixture(bound, torch.full_like(bound, 0.2))
        elif not isinstance(p, Mixture) or self.upper.shape[1] > 1:
            p = Mixture(p.mean[..., None], p.std[..., None])
        gain = p.log_shortfall(self.upper.to(p.loc))
        if self.upper.shape[1] > 1:
            inner = p.log_shortfall(self.lower.to(p.loc))
            gain = gain + (-(inner - gain).clamp(max=-1e-12).expm1()).log()
        return gain[..., 0].sum(1).logsumexp(0)


def _free_boxes(front: np.ndarray, reference: np.ndarray) -> list[np.ndarray]:
    """Disjoint (lower, upper) boxes below `reference`, in slices along the last objective."""
    if len(reference) == 1:
        return [np.array([[-_FAR], [front.min(initial=reference[0])]])]
    edges = [-_FAR, *np.unique(front[:, -1]), reference[-1]]
    boxes = []
    for low, high in pairwise(edges):
        active = front[front[:, -1] <= low, :-1]
        section = _free_boxes(active[is_pareto(active)], reference[:-1])
        boxes += [np.column_stack([box, [low, high]]) for box in section]
    return boxes
