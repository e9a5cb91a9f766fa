"""What the default model gains from a table's structure: several outputs, and blanks left blank."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from peers import one_core
from tables import splits

import anydim


def jura(data, model):
    """Cadmium at the last 100 sites, from the first 259."""
    table = pd.read_csv(data / "tables_multi" / "jura.csv")
    place, metals, seen, asked = ["Xloc", "Yloc"], ["Cd", "Ni", "Zn"], table[:259], table[259:]
    fitted = anydim.Regressor(model).fit(seen[place], seen[metals])
    for title, known in {"nothing": None, "Ni and Zn": asked[["Ni", "Zn"]]}.items():
        p = fitted.predict_distribution(asked[place], known=known)
        mean, median = (
            np.abs(guess[:, 0] - asked.Cd).mean() for guess in (p.mean, p.quantile(0.5))
        )
        print(
            f"Jura Cd, with {title} known: MAE {mean:.3f} of the mean, {median:.3f} of the median"
        )


def blanks(data, model):
    """A fifth of all input cells are blanked, in the labelled rows and the queries alike."""
    rng, rows = np.random.default_rng(0), []
    for table, size, X, y, Xq, yq in splits(data / "tables", seeds=(0,)):
        X, Xq = (part.mask(rng.random(part.shape) < 0.2) for part in (X, Xq))
        fill = X.mode().iloc[0].to_dict() | X.median(numeric_only=True).to_dict()
        scores = [
            anydim.Regressor(model).fit(a, y).predict_distribution(b).crps(yq).mean()
            for a, b in ((X, Xq), (X.fillna(fill), Xq.fillna(fill)))
        ]
        rows.append((table, size, np.log(scores[0] / scores[1])))
    logs = pd.DataFrame(rows)[2]
    print(
        f"Blanks against median-filled: CRPS ratio {np.exp(logs.mean()):.3f} ± {logs.sem():.3f}, "
        f"lower in {(logs < 0).mean():.0%} of {len(logs)} cells"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds tables/ and tables_multi/")
    parser.add_argument("--model", default="tables")
    args = parser.parse_args()
    one_core()
    jura(args.data, args.model)
    blanks(args.data, args.model)


if __name__ == "__main__":
    main()
