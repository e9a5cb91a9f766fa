"""Completing held-out pictures from 100 random pixels, against SciPy's interpolation.

The score is the mean squared error over the missing pixels, with levels from 0 to 1. Outside the
known pixels' hull, linear interpolation takes the nearest one.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from peers import one_core
from scipy.interpolate import griddata

import anydim
from anydim.report.figures import save_figure
from anydim.report.sheets import completion_sheet
from anydim.tasks.image_files import read_images

KNOWN = 100


def errors(image, model, seed):
    result = anydim.complete(image, keep=KNOWN, model=model, seed=seed)
    missing = result.missing
    known = np.argwhere(~missing), image[~missing].astype(float), np.argwhere(missing)
    nearest, linear = (griddata(*known, method) for method in ("nearest", "linear"))
    guesses = {
        "anydim": result.mean[missing],
        "linear": np.where(np.isnan(linear), nearest, linear),
        "nearest": nearest,
    }
    return {
        name: np.mean((guess / 255 - image[missing] / 255) ** 2) for name, guess in guesses.items()
    }


def sheet(digits, photographs, model):
    hole = np.zeros((32, 32), dtype=bool)
    hole[11:21, 11:21] = True
    cases = [
        (digits[0], {"keep": KNOWN}),
        (digits[1], {"keep": 30}),
        (photographs[0], {"keep": 300}),
        (photographs[1], {"mask": hole}),
    ]
    return completion_sheet([anydim.complete(i, model=model, samples=2, **how) for i, how in cases])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds images/")
    parser.add_argument("--model", default="danp-images")
    parser.add_argument("--count", type=int, default=300, help="pictures from each test set")
    parser.add_argument("--sheet", type=Path, help="draw a few completions")
    args = parser.parse_args()
    one_core()
    model, sets = anydim.load(args.model), {}
    for name in ("mnist", "cifar10"):
        sets[name] = read_images(args.data / "images" / f"{name}_test.npz").images[: args.count]
        scores = pd.DataFrame(errors(image, model, seed) for seed, image in enumerate(sets[name]))
        print(name, *(f"{m} {e.mean():.4f} ± {e.sem():.4f}" for m, e in scores.items()), sep="; ")
    if args.sheet:
        save_figure(sheet(*sets.values(), model), args.sheet)


if __name__ == "__main__":
    main()
