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
    points as the confidence bound does. The cost of a `matched` objective is its distance from 0.
    """

    def __init__(
        self, costs: np.ndarray, optimism: float | None = None, matched: np.ndarray | None = None
    ) -> None:
        self.optimism = optimism
        matched = np.zeros(costs.shape[1], bool) if matched is None else matched
        self.matched, costs = (
            torch.tensor(matched)[:, None, None],
            np.where(matched, np.abs(costs), costs),
        )
        front = np.unique(costs[is_pareto(costs)], axis=0)
        reference = front.max(0) + 0.1 * np.ptp(costs, axis=0) + 1e-3
        most = max(2, int(_MOST_BOXES ** (1 / max(1, costs.shape[1] - 1))))
        front = front[np.unique(np.linspace(0, len(front) - 1, most).round().astype(int))]
        boxes = torch.tensor(np.array(_free_boxes(front, reference)))
        self.lower, self.upper = boxes[..., None, None].unbind(1)

    @property
    def is_plain(self) -> bool:
        """Whether there is one objective, with no value to match."""
        return self.upper.shape[1] == 1 and not self.matched.any()

    def __call__(self, p: Predictive) -> Tensor:
        """`p` is (objectives, points, 1); the result is (points,)."""
        matched = self.matched.to(p.mean.device) if self.matched.any() else None
        if (
            matched is not None
            or self.optimism is not None
            or not isinstance(p, Mixture)
            or self.upper.shape[1] > 1
        ):
            mean, std = p.mean if matched is None else p.mean.abs().where(matched, p.mean), p.std
            if self.optimism is not None:
                mean, std, matched = mean - self.optimism * std, torch.full_like(std, 0.2), None
            p = Mixture(mean[..., None], std[..., None])
        gain = _log_shortfall(p, self.upper.to(p.loc), matched)
        if self.upper.shape[1] > 1:
            inner = _log_shortfall(p, self.lower.to(p.loc), matched)
            gain = gain + (-(inner - gain).clamp(max=-1e-12).expm1()).log()
        return gain[..., 0].sum(1).logsumexp(0)


def _log_shortfall(p: Mixture, edge: Tensor, matched: Tensor | None) -> Tensor:
    """log S(edge), where S(a) = E(a − y)₊. For |y| it is S(a) − 2S(0) + S(−a)."""
    if matched is None:
        return p.log_shortfall(edge)
    edge = edge.clamp(min=1e-9).where(matched, edge)
    plain, centre, mirrored = (p.log_shortfall(a) for a in (edge, 0 * edge, -edge.abs()))
    centre, mirrored = ((part - plain).clamp(max=0).exp() for part in (centre, mirrored))
    return plain + (1 - 2 * centre + mirrored).clamp(min=1e-15).log() * matched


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
