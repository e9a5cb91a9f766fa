"""The probabilities of classes of rows: a target's own classes, or an output's point masses."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from anydim.core.masking import masked_mean
from anydim.layers.mlp import mlp
from anydim.models.kernel_danp.context import Numbers
from anydim.models.kernel_danp.fitted import Estimate, FittedGP
from anydim.models.kernel_danp.hypernetwork import Tuned
from anydim.models.kernel_danp.sampling import Sample
from anydim.models.kernel_danp.views import VIEWS, each_view

_WIDTH = 32
# Five log probabilities, and their first weights: the class's cell under each view, its indicator
# regressed by the first view, the neighbours' vote, and its share of the context.
_OPINIONS = torch.tensor([0.2, 0.4, 0.3, 0.05, 0.05])
_FEATURES, _FACTS = 2 * len(_OPINIONS) + 7, 13
_IMPOSSIBLE = -1e4


class Classes(NamedTuple):
    """A partition of the context's rows. The batch runs over tasks, then outputs."""

    members: Float[Tensor, "batch rows classes"]
    possible: Bool[Tensor, "batch classes"]
    #: Whether each is a point mass, the least value, the greatest, the outliers or the rest; and
    #: how far out the outliers lie.
    kinds: Float[Tensor, "batch classes 6"]

    @property
    def shares(self) -> Float[Tensor, "batch 1 classes"]:
        count = self.members.sum(1, keepdim=True)
        return count / count.sum(-1, keepdim=True).clamp(min=1)


class Summary(NamedTuple):
    possible: Tensor
    members: Tensor
    shares: Tensor
    weights: Tensor  # K⁻¹ times the centred indicators
    tokens: Tensor


def target_classes(members: Tensor) -> Classes:
    return Classes(
        members, torch.ones_like(members[:, 0]) > 0, members.new_zeros(*members.shape[::2], 6)
    )


def value_classes(numbers: Numbers, mask: Tensor) -> Classes:
    """The atoms, then the outliers, then the rest, which the continuous mixture describes."""
    atoms, transform = numbers.atoms, numbers.transform
    rest = mask & ~atoms.members.any(-1)
    members = torch.cat([atoms.members, torch.stack([numbers.outliers, rest], -1)], -1)
    others = torch.stack([numbers.outliers.any(1), ~atoms.binary], 1)
    ends = torch.stack([atoms.used, atoms.lower.isinf(), atoms.upper.isinf()], -1)
    kinds = F.pad(ends.to(atoms.values), (0, 3, 0, 2))
    kinds[:, -2, 3] = kinds[:, -1, 4] = 1
    kinds[:, -2, 5] = transform(each_view(numbers.tail[0])[:, None])[::VIEWS, 0].asinh() / 4
    return Classes(members.to(kinds), torch.cat([atoms.used, others], 1), kinds)


class MassHead(nn.Module):
    """Pools several opinions of each class's probability, with weights that it chooses.

    There is a token for each query and class, and classes meet only through their weighted mean,
    so they may be any in number and order. A class's token also holds what the same opinions said
    of its own rows when each was left out, which is how the head calibrates itself.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read_task = nn.Linear(VIEWS * width, _WIDTH)
        self.read_class = mlp(2 * _FEATURES + _FACTS, 2 * _WIDTH, _WIDTH, activation=nn.SiLU)
        self.read_query = nn.Linear(_FEATURES, _WIDTH)
        self.rivalry = nn.Linear(_WIDTH, _WIDTH)
        self.hidden = nn.Linear(_WIDTH, _WIDTH)
        self.weigh = nn.Linear(_WIDTH, len(_OPINIONS) + 1)
        self.weigh.weight.data.mul_(0.02)
        self.weigh.bias.data.copy_(F.pad(_OPINIONS, (0, 1)))

    def encode(
        self, tuned: Tuned, classes: Classes, some: Sample, originals: Tensor, estimate: Estimate
    ) -> Summary:
        """The GP holds `some` rows of the context. `estimate` is their own, by leave-one-out."""
        gp, (members, possible, kinds), like = tuned.gp, classes, self.weigh.bias
        members, originals = some.of(members) * some.valid[..., None], some.of(originals)
        count = members.sum(1)
        rows = count.sum(1, keepdim=True).clamp(min=1)
        shares = classes.shares
        centred = (members - _expected(shares, estimate)) * gp.mask[::VIEWS, :, None]
        whitener = gp.posterior.whitener[::VIEWS]
        summary = Summary(possible, members, shares, whitener.mT @ (whitener @ centred), like)

        regressed = members - summary.weights * gp.posterior.leave_one_out[1][::VIEWS, :, None]
        features = _features(gp, summary, estimate, regressed).detach()
        own = torch.einsum("bic,bicf->bcf", members, features)
        overall = (own.sum(1, keepdim=True) / rows[..., None]).expand_as(own)
        own = (own + overall) / (count[..., None] + 1)
        distinct = (members * originals[..., None]).sum(1)
        facts = [
            (count + 0.5).log() / 2,
            1 / (count + 1),
            (distinct + 0.5).log() / 2,
            shares[:, 0],
            (rows.log() / 2 - 2).expand_as(count),
            (possible.sum(1, keepdim=True).log() - 1).expand_as(count),
            masked_mean((count == 1).to(count), possible, 1, keepdim=True).expand_as(count),
        ]
        described = torch.cat([own, overall, torch.stack(facts, -1), kinds], -1).to(like)
        task = self.read_task(tuned.task.unflatten(0, (-1, VIEWS)).flatten(1))
        return summary._replace(tokens=self.read_class(described) + task[:, None])

    def forward(
        self, gp: FittedGP, summary: Summary, estimate: Estimate
    ) -> Float[Tensor, "batch queries classes"]:
        """Log probabilities."""
        regressed = _expected(summary.shares, estimate)
        regressed = regressed + estimate.covariance[::VIEWS] @ summary.weights
        features = _features(gp, summary, estimate, regressed).to(summary.tokens)
        opinions, barred = 3 * features[..., : len(_OPINIONS)], ~summary.possible[:, None]
        likely = (opinions @ _OPINIONS.to(opinions)).masked_fill(barred, _IMPOSSIBLE).softmax(-1)

        tokens = F.silu(self.read_query(features) + summary.tokens[:, None])
        rivals = self.rivalry(likely[:, :, None] @ tokens)
        weights = self.weigh(F.silu(self.hidden(tokens) + rivals))
        logits = torch.linalg.vecdot(weights[..., :-1], opinions) + 2 * weights[..., -1]
        return logits.to(regressed).masked_fill(barred, _IMPOSSIBLE).log_softmax(-1)


def cell_scores(gp: FittedGP, estimate: Estimate) -> tuple[Tensor, Tensor]:
    """How far each cell's two limits lie from a new measurement's mean, in its deviations."""
    std, views = (estimate.variance + gp.noise).sqrt()[..., None], gp.data.views
    return (views.lower - estimate.mean) / std, (views.upper - estimate.mean) / std


def log_cell_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """Under the logistic that is nearest the standard normal, whose tails forgive more."""
    width = (1.7 * (upper - lower)).clamp(1e-6, 50)
    return F.logsigmoid(1.7 * upper) + F.logsigmoid(-1.7 * lower) + (-(-width).expm1()).log()


def _expected(shares: Tensor, estimate: Estimate) -> Tensor:
    return shares if estimate.trend is None else shares + estimate.trend[::VIEWS]


def _features(gp: FittedGP, summary: Summary, estimate: Estimate, regressed: Tensor) -> Tensor:
    """(batch, queries, classes, features), with a third of each opinion first."""
    classes, barred = summary.members.shape[-1], ~summary.possible[:, None]
    lower, upper = cell_scores(gp, estimate)
    cells, outside = log_cell_mass(lower, upper), torch.maximum(lower, -upper).asinh() / 2
    cells = -6 * (-cells / 6).asinh()
    if cells.shape[-1] < classes:  # the outliers have no cell, and the rest have what is left
        cells = cells.masked_fill(each_view(barred[..., :-2]), _IMPOSSIBLE)
        left = (1 - cells.exp().sum(-1, keepdim=True)).clamp(min=0) + 1e-3
        cells = torch.cat([cells, torch.full_like(left, -5.0), left.log()], -1)
        outside = F.pad(outside, (0, 2))
    cells = cells.masked_fill(each_view(barred), _IMPOSSIBLE).log_softmax(-1).clamp(min=-30)

    # Inverse-distance weights have no scale of their own, so they serve under any length scales.
    squared = estimate.squared_distance.unflatten(0, (-1, VIEWS)).mean(1)
    # Outliers inform no GP, but they vote.
    voters = summary.members.any(-1)[:, None]
    if estimate.visible.shape[1] > 1:
        voters = voters & ~torch.eye(voters.shape[2]).to(voters)
    log_distance = (squared.clamp(min=0) + 1e-3).log().masked_fill(~voters, 50)
    broad, near = ((-power * log_distance).softmax(-1) @ summary.members for power in (1.5, 5.0))

    even = 1 / summary.possible.sum(-1).to(near)[:, None, None]
    votes = [
        (F.softplus(regressed.clamp(-2, 2), beta=25) + 0.02 * even).log(),
        (near + 0.05 * even).log(),
        (summary.shares + 0.01 * even).log().expand_as(near),
    ]
    opinions = torch.stack([cells[::VIEWS], cells[1::VIEWS], *votes], -1)
    unexplained = estimate.variance / (estimate.variance + gp.noise)
    others = [outside[::VIEWS], outside[1::VIEWS], broad, regressed.asinh()]
    others += [
        part[..., None].expand_as(near)
        for part in (unexplained[::VIEWS], unexplained[1::VIEWS], estimate.replicates[::VIEWS])
    ]
    return torch.cat([opinions / 3, opinions.exp(), torch.stack(others, -1)], -1)
