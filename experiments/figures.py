"""Experiments that give a picture. Each returns a figure."""

from functools import partial

import numpy as np
import torch
from sklearn.decomposition import PCA

from anydim.core.random import seeded
from anydim.report.curves import curve_figure
from anydim.report.figures import BLUE, INK, ORANGE, panels
from anydim.tasks import fixed

GRID = torch.linspace(-2, 2, 400)[None, :, None]


def functions(lab, recipe):
    """A row for each model and a column for each task: latent draws' means, and the 90% band."""
    tasks = fixed(lab.source(recipe["tasks"], test=True), 3, recipe.get("seed", 0))
    figure, axes = panels(len(recipe["rows"]) * len(tasks), len(tasks), (3.8, 2.4))
    remaining = iter(axes)
    for row, run in recipe["rows"].items():
        model = lab.model(run)
        for task, panel in zip(tasks, remaining, strict=False):
            with torch.no_grad():
                posterior = model.condition(
                    task.xc[:1], task.yc[:1], samples=8, generator=seeded(0)
                )
                p = posterior.predict(GRID)
            band = (end.flatten().cpu() for end in p.interval(0.9))
            panel.fill_between(GRID.flatten(), *band, color=BLUE, alpha=0.15, lw=0)
            for draw in p.draws:
                panel.plot(GRID.flatten(), draw.mean.flatten().cpu(), color=BLUE, lw=0.6)
            dot = 1 if task.xt.shape[1] > 100 else 4
            panel.plot(task.xt[0], task.yt[0], ".", color=ORANGE, ms=dot, label="targets")
            panel.plot(task.xc[0], task.yc[0], "*", color=INK, ms=5, label="context")
            panel.set_title(row, fontsize=10)
    axes[0].legend(frameon=False, fontsize=8)
    return figure


def pictures(lab, recipe):
    """A row for each example: the truth, the context, then what each model makes of it."""
    models, grid = {name: lab.model(run) for name, run in recipe["rows"].items()}, []
    for number, (tasks, known) in enumerate(recipe["examples"]):
        source = lab.source(tasks, test=True)
        image = source.images[number * 997 % len(source.images)]
        x, y = source.points(image)
        seen = torch.randperm(len(x), generator=seeded(number))[:known]
        context = torch.tensor([-0.25, -0.05, 0.3]).repeat(len(x), 1)
        context[seen] = y[seen].expand(-1, 3)
        row = {"truth": y, "context": context}
        for name, model in models.items():
            with torch.no_grad():
                p = model.condition(
                    x[None, seen], y[None, seen], samples=4, generator=seeded(0)
                ).predict(x[None])
            if recipe.get("draws"):
                row |= {f"z {k + 1}": draw.mean[0] for k, draw in enumerate(p.draws)}
            else:
                row |= {name: p.mean[0], f"{name} σ": 2.5 * p.std[0] - 0.5}
        frames = len(x) // image[..., 0].numel()
        for frame in sorted({0, frames // 2, frames - 1}):
            grid.append(
                {k: v.cpu().view(frames, *image.shape[:2], -1)[frame] for k, v in row.items()}
            )
    figure, axes = panels(len(grid) * len(grid[0]), len(grid[0]), (0.95, 0.95))
    cells = [(title * (row is grid[0]), values) for row in grid for title, values in row.items()]
    for panel, (title, values) in zip(axes, cells, strict=True):
        panel.imshow((values + 0.5).clamp(0, 1).expand(-1, -1, 3), interpolation="nearest")
        panel.set_title(title, fontsize=8)
        panel.set_axis_off()
    return figure


def latents(lab, recipe):
    """What the decoder gets from the latent path, for a sine whose frequency changes at 0."""
    model = lab.model(recipe["rows"]["ANP++"])
    x = GRID[:, 4::8]
    y = torch.sin(torch.pi * x * torch.where(x < 0, 1.0, 3.0))
    with torch.no_grad():
        state = model.condition(x, y, samples=16, generator=seeded(0)).state
        vectors = {
            "each context point's latent": (x, model.local_latents(x, y).loc[0]),
            "the latent vector at each query": (
                GRID,
                model.local_path(state, model.cast(GRID)).mean(0)[0],
            ),
        }
    figure, axes = panels(2, 2, (4, 3.2))
    for panel, (title, (at, values)) in zip(axes, vectors.items(), strict=True):
        plane, left = PCA(2).fit_transform(values.cpu()), at.flatten().numpy() < 0
        panel.plot(*plane[left].T, ".", color=BLUE, label="x < 0")
        panel.plot(*plane[~left].T, ".", color=ORANGE, label="x > 0")
        panel.set(title=title, xlabel="first principal component", ylabel="second")
    axes[0].legend(frameon=False)
    return figure


def learning(lab, recipe):
    """Negative log-likelihood on held-out tasks during training."""

    def history(run, seed):
        lab.model(run, seed)
        return lab.reports(run, seed)

    curves = {}
    for side in ("target", "context"):
        for title, tasks in recipe["columns"].items():
            lines = {}
            for row, template in recipe["rows"].items():
                reports = lab.by_seed(recipe, partial(history, template.format(tasks)))
                lines[row] = -np.array(
                    [[report[f"{side}_ll"] for report in run] for run in reports.values()]
                )
            curves[f"{title}, {side} (seeds: {min(map(len, lines.values()))})"] = lines
    steps = np.array([report["step"] for report in reports[0]])
    return curve_figure(curves, "training steps", "negative log-likelihood", False, steps)
