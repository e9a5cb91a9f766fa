"""What each part of the default model is worth: the sweep with that part switched off."""

from contextlib import nullcontext
from unittest import mock

import pandas as pd
import sweep
import torch
from harness import PeerRuns, parser_for
from peers import one_core

from anydim.models.kernel_danp.networks.noise import NoiseTrend
from anydim.models.kernel_danp.targets.base import Components
from anydim.tables.model import load_for_tables


def without(model):
    network, patch = model.hypernetwork, mock.patch.object

    def plain(gp, encoding, queries, estimate):
        return Components.of(estimate, gp.noise, torch.zeros(len(gp.mask)))

    def still(layer):
        return lambda tokens: tokens.new_zeros(*tokens.shape[:-1], layer.out_features)

    def first_view(proposal, solution, continuous):
        return torch.tensor([0, -1e4]).to(proposal.task).repeat(len(proposal.task) // 2)

    return {
        "nothing": nullcontext(),
        "each column's own steps": patch(
            network.step_column, "forward", still(network.step_column)
        ),
        "each row's own noise": patch(network, "_row_noise", lambda noise, *_: noise),
        "the refiner": patch(model.decoder, "forward", plain),
        "the trend in the noise": patch(NoiseTrend, "__call__", lambda *_: 1),
        "the second view's weight": patch(model.gate, "forward", first_view),
        "point masses and censoring": patch(model, "atoms", 0),
        "times, repeats and replicates": patch(model, "structure", False),
        "the outliers' component": patch(model, "drop_typos", False),
    }


def main():
    args = parser_for(__doc__, "sweep").parse_args()
    one_core()
    runs, problems = PeerRuns(args.cache), list(sweep.splits(args.data / "sweep", args.quick))
    model, rows = load_for_tables(args.model), {}
    for part, patch in without(model).items():
        with patch, mock.patch("anydim.tables.model.load_for_tables", return_value=model):
            cells = [sweep.run_cell(args.model, runs, *data) for _, _, *data in problems]
        rows[part] = sweep.summarise(pd.DataFrame(cells)).loc["all"]
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
