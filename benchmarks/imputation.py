"""`anydim.Imputer` beside an iterated forest, and the coverage of its multiple imputations.

Each table with four or more numeric columns gives `--rows` standardised rows, with a fifth of the
cells blank. The score is the RMSE on those cells, as a ratio, and then the geometric mean over
tables. Standardised columns have no levels to round to; `--as-typed` keeps the values as they are.
"""

import time
import warnings

import joblib
import numpy as np
import pandas as pd
from harness import draw_rows, parser_for, table_paths
from peers import one_core
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import anydim


def iterated_forest(X):
    start, forest = time.process_time(), ExtraTreesRegressor(50, random_state=0)
    filled = IterativeImputer(forest, max_iter=4, random_state=0).fit_transform(X)
    return filled, time.process_time() - start


def blanks(z, dependent, seed):
    """If `dependent`, the first column is whole, and the rest go blank where it is high or low."""
    rng = np.random.default_rng(seed)
    if not dependent:
        return rng.random(z.shape) < 0.2
    rank = stats.rankdata(z[:, :1], axis=0) / len(z)
    chance = 0.4 * np.where(np.arange(z.shape[1]) % 2, rank, 1 - rank)
    return (rng.random(z.shape) < chance) & (np.arange(z.shape[1]) > 0)


def errors(args):
    peer = joblib.Memory(None if args.fresh else args.cache, verbose=0).cache(iterated_forest)
    results = {}
    for path in table_paths(args.data / "tables", args.quick):
        table = pd.read_csv(path).select_dtypes("number").dropna()
        table = table.iloc[draw_rows(path.stem, len(table), args.rows, args.seed, 0)[0]]
        table = table.loc[:, table.std() > 0]
        if table.shape[1] < 4 or len(table) < args.rows:
            continue
        truth = stats.zscore(table.to_numpy(float))
        X = np.where(blank := blanks(truth, args.dependent, args.seed), np.nan, truth)
        given = table.mask(blank).to_numpy(float) if args.as_typed else X
        start = time.process_time()
        mine, seconds = anydim.Imputer(args.model).fit_transform(given), time.process_time() - start
        if args.as_typed:
            mine = (mine - table.mean().to_numpy()) / table.std(ddof=0).to_numpy()
        mine = np.nan_to_num(mine)  # A cell that stays blank is scored as the mean.
        theirs, their_seconds = peer(X)
        ratio = np.linalg.norm((mine - truth)[blank]) / np.linalg.norm((theirs - truth)[blank])
        results[path.stem] = {"RMSE ratio": ratio, "time ratio": seconds / their_seconds}
        print(f"{path.stem}: {ratio:.3f}", flush=True)
    ratios = pd.DataFrame(results).T
    print(f"{len(ratios)} tables; better on {(ratios['RMSE ratio'] < 1).sum()}")
    print(np.exp(np.log(ratios).mean()).round(3).to_string())


def covers(seed, model, rows=150, draws=20):
    """y = a + b/2 + noise. `a` goes missing more often where y is high, and `b` at random."""
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], rows)
    X = np.c_[X, X @ [1, 0.5] + rng.normal(size=rows)]
    X[rng.random(rows) < np.where(X[:, 2] > 0, 0.45, 0.15), 0] = np.nan
    X[rng.random(rows) < 0.2, 1] = np.nan
    slopes, variances = [], []
    for table in anydim.Imputer(model, random_state=seed).fit(X).sample(X, draws):
        design = np.c_[table[:, :2], np.ones(rows)]
        coefficients, residual, *_ = np.linalg.lstsq(design, table[:, 2])
        slopes.append(coefficients[0])
        variances.append(residual[0] / (rows - 3) * np.linalg.inv(design.T @ design)[0, 0])
    # Rubin's rules.
    within, between = np.mean(variances), (1 + 1 / draws) * np.var(slopes, ddof=1)
    freedom = (draws - 1) * (1 + within / between) ** 2
    return abs(np.mean(slopes) - 1) < stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


def main():
    parser = parser_for(__doc__, "tables")
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dependent", action="store_true", help="blanks depend on another column")
    parser.add_argument("--as-typed", action="store_true")
    args = parser.parse_args()
    one_core()
    warnings.simplefilter("ignore")
    errors(args)
    if args.simulations:
        share = np.mean([covers(seed, args.model) for seed in range(args.simulations)])
        print(f"a slope's 95% interval covers {share:.3f} over {args.simulations} simulations")


if __name__ == "__main__":
    main()
