import numpy as np
import torch
from torch.testing import assert_close

from anydim.core.random import normal, seeded
from anydim.gp.inputs import Inputs, InputTransform, Pairs
from anydim.gp.kernels.stationary import Stationary
from anydim.gp.likelihoods import Sites
from anydim.gp.partition import Partition
from anydim.gp.solvers.exact import LinearSystem
from anydim.gp.solvers.tiled import Evidence, InducingPoints, TileSolver

NUMERIC, ONE = torch.zeros(2, dtype=torch.bool), torch.ones(1).double()


def test_tiles_give_the_posterior_of_the_covariance_that_they_stand_for():
    """Rows 0–29 are two tiles, 30–33 their queries, and 34–39 the inducing points."""
    x, y = (normal((1, 40, width), seeded(width)).double() for width in (2, 1))
    inputs = InputTransform(x, torch.ones(1, 40, dtype=torch.bool), NUMERIC)(x)
    kernel = Stationary(ONE.expand(1, 2), ONE.expand(1, 2, 3) / 3, ONE, ONE / 2, ONE / 3)

    def pairs(a, b=None):
        a, b = (Inputs(*(part[:, rows] for part in inputs)) for rows in (a, b or a))
        return Pairs(a, b, NUMERIC)

    inducing = InducingPoints(kernel, pairs(range(34, 40)), torch.ones(1, 6, dtype=torch.bool))
    features, tile = inducing(inputs)[0, :34], torch.tensor([0] * 15 + [1] * 15 + [0, 0, 1, 1])
    dense = kernel(pairs(range(34))).matrix[0].where(tile[:, None] == tile, features @ features.T)
    inverse = torch.linalg.inv(dense[:30, :30] + 0.1 * torch.eye(30).double())
    mean = dense[30:, :30] @ inverse @ y[0, :30]
    covariance = dense[30:, 30:] - dense[30:, :30] @ inverse @ dense[:30, 30:]

    noise, mask = 0.1 * ONE.expand(1, 15), torch.ones(1, 15, dtype=torch.bool)
    members, loadings = [range(15), range(15, 30)], []
    systems = [
        LinearSystem(kernel, pairs(rows), kernel(pairs(rows)), Sites(y[:, rows], noise, ONE), mask)
        for rows in members
    ]
    shares = [
        Evidence.of(system, features[None, rows], y[:, rows, :0])
        for rows, system in zip(members, systems, strict=True)
    ]
    for rows, system, own, asked in zip(members, systems, shares, ([0, 1], [2, 3]), strict=True):
        gp = TileSolver(inducing, features[None, rows], own, shares[0].plus(shares[1]))(system)
        queries = pairs([30 + n for n in asked], rows)
        found = gp.predict(queries)
        assert_close(found.mean[0], mean[asked])
        assert_close(found.variance[0], covariance.diagonal()[asked])
        assert_close(gp.leave_one_out[1][0], 1 / inverse.diagonal()[rows])
        loadings.append(gp.loadings(queries.a, found.gram.matrix)[0])
    assert_close(loadings[0] @ loadings[1].T, covariance[:2, 2:])


def test_a_partition_cuts_the_weighty_column_and_finds_each_row_again(rng):
    x = np.c_[rng.normal(size=(100, 2)), rng.integers(5, size=100)]
    x[:5, 0] = np.nan
    flags = np.array([False, False, True])
    for weights in np.eye(3):
        partition = Partition(x, x[:, 1], flags, weights, 25)
        assert sorted(np.concatenate(partition.tiles)) == list(range(100))
        for number, rows in enumerate(partition.tiles):
            assert len(rows) <= 25
            assert (partition.locate(x[rows]) == number).all()
    by_second = Partition(x, x[:, 1], flags, np.eye(3)[1], 25).tiles
    assert sorted(by_second[0]) == sorted(x[:, 1].argsort()[:25])
    same = Partition(np.zeros((100, 3)), x[:, 1], flags, np.ones(3), 40).tiles
    assert [len(rows) for rows in same] == [34, 33, 33]
