"""Training speed on one core: our TNP against TNP as its authors train it, on the same tasks.

Both have a floor of 0.1 on σ and a loss on the targets only. Times are processor time.
"""

import argparse
import time

import torch
from torch import nn

import anydim
from anydim.core.random import seeded
from anydim.layers import GaussianDecoder, mlp
from anydim.tasks import GP, fixed
from anydim.tasks.source import TRAINING, stream
from anydim.training.learner import Learner
from anydim.training.settings import Settings

TUNED = {"muon_rate": 0.004, "learning_rate": 0.002, "decay": 0.9, "weight_decay": 0.02}


class StockTNP(anydim.NeuralProcess):
    """Context and queries in one sequence, through nn.TransformerEncoder under a dense mask."""

    def __init__(self, *, x_dim=1):
        super().__init__(x_dim=x_dim, y_dim=1)
        self.embedding = mlp(x_dim + 1, 64, 64, 64, 64)
        layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 6)
        self.decoder = GaussianDecoder(64, 128, outputs=1, min_std=0.1)

    def encode(self, context, draws):
        return context.pairs

    def decode(self, state, query):
        return self.forward(state, query.x)

    def forward(self, pairs, x):
        tokens = self.embedding(torch.cat([pairs, nn.functional.pad(x, (0, 1))], 1))
        mask = torch.zeros(tokens.shape[1], tokens.shape[1])
        mask[:, pairs.shape[1] :] = -torch.inf
        return self.decoder(self.encoder(tokens, mask)[:, pairs.shape[1] :])


def adam_stepper(model, loss, steps):
    """The authors' loop: Adam at 5e-4 with cosine decay."""
    optimizer = torch.optim.Adam(model.parameters(), 5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def step(task):
        optimizer.zero_grad()
        loss(task).backward()
        optimizer.step()
        schedule.step()

    return step


def stock(x_dim, steps):
    torch.manual_seed(0)
    model = StockTNP(x_dim=x_dim)

    def loss(task):
        return -model(torch.cat([task.xc, task.yc], -1), task.xt).log_prob(task.yt).mean()

    return model, adam_stepper(model, loss, steps)


def our_stepper(arch, optimizer="muon", **options):
    learner = Learner(
        anydim.build(arch, score_context=False, **options), Settings(optimizer=optimizer)
    )
    return lambda task: learner.advance(task, seeded(0))


def package_anp():
    """The `neuralprocesses` package's attentive NP, with our anp's widths, heads and draws."""
    import neuralprocesses.torch as nps

    model = nps.construct_agnp(
        dim_embedding=128,
        width=128,
        num_heads=8,
        num_enc_layers=4,
        num_dec_layers=3,
        dim_lv=128,
        likelihood="het",
    )
    print(f"its ANP has {sum(p.numel() for p in model.parameters()):,} parameters; ours 348,418")

    def loss(task):
        data = (part.mT for part in (task.xc, task.yc, task.xt, task.yt))
        return -nps.elbo(model, *data, num_samples=4, normalise=True).mean()

    return adam_stepper(model, loss, 1000)


def time_steps(title, steppers, tasks):
    """Each takes every task in turn, so that all meet the same conditions."""
    seconds = dict.fromkeys(steppers, 0.0)
    for number, task in enumerate(tasks):
        for name, step in steppers.items():
            start = time.process_time()
            step(task)
            seconds[name] += (time.process_time() - start) * (number > 0) / (len(tasks) - 1)
    reference = next(iter(seconds.values()))
    print(
        f"{title}: "
        + ", ".join(f"{n} {1000 * s:.0f} ms ({reference / s:.2f}×)" for n, s in seconds.items()),
        flush=True,
    )


def race(baseline_steps, our_steps, test_batches):
    """Ours is trained afresh for each length, since its rate decays to zero over the run."""
    source, models, seconds = GP(), {}, {}
    if baseline_steps:
        models["stock"], step = stock(1, baseline_steps)
        start = time.process_time()
        for _, task in zip(range(baseline_steps), stream(source, 0, TRAINING), strict=False):
            step(task)
        seconds["stock"] = time.process_time() - start
    for steps in our_steps:
        name, start = f"ours, {steps} steps", time.process_time()
        models[name] = anydim.build("tnp", score_context=False)
        anydim.train(models[name], source, steps=steps, validation_batches=0, **TUNED)
        seconds[name] = time.process_time() - start

    comparison = anydim.compare(models, source, batches=test_batches)
    first, oracle = next(iter(models)), comparison.oracles[0.1]
    for name, scores in comparison.models.items():
        print(
            f"{name}: {seconds[name]:.0f} s ({seconds[name] / seconds[first]:.2f} of the time), "
            f"gap to the oracle {oracle['target_ll'] - scores['target_ll']:.4f} "
            f"± {scores.error('target_ll', oracle):.4f}; "
            f"± {scores.error('target_ll', comparison.models[first]):.4f} against {first}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["steps", "race"])
    parser.add_argument("--baseline-steps", type=int, default=20_000)
    parser.add_argument("--our-steps", type=int, nargs="+", default=[8000])
    parser.add_argument("--test-batches", type=int, default=1000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.only != "race":
        for dim in (1, 2):
            steppers = {
                "stock": stock(dim, 1000)[1],
                "ours": our_stepper("tnp", x_dim=dim),
                "ours with Adam": our_stepper("tnp", "adam", x_dim=dim),
            }
            time_steps(f"TNP step, {dim}D", steppers, fixed(GP(dim=dim), 40))
        steppers = {
            "neuralprocesses": package_anp(),
            "ours": our_stepper("anp"),
            "ours with Adam": our_stepper("anp", "adam"),
        }
        time_steps("ANP step, 1D", steppers, fixed(GP(), 40))
    if args.only != "steps":
        race(args.baseline_steps, args.our_steps, args.test_batches)


if __name__ == "__main__":
    main()
