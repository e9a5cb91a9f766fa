"""The methods that anydim is compared with. Each maps (X, y, queries) to a prediction."""

import warnings

import numpy as np
import scoringrules
import threadpoolctl
import torch
from scipy.stats import norm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def one_core():
    """Time everything on one thread, without the peers' convergence warnings."""
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    warnings.simplefilter("ignore")


def encode(X, Xq):
    """One-hot text columns, median-filled gaps and standardised inputs."""
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    encoder = make_pipeline(columns, StandardScaler()).fit(X)
    return encoder.transform(X), encoder.transform(Xq)


def raw(X, Xq):
    """The frames as they are, but for a blank category, which becomes a level of its own."""
    text = X.select_dtypes(exclude="number").columns
    return (
        frame.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, str)) for frame in (X, Xq)
    )


def gaussian_scores(mean, std, y):
    covered = np.abs(y - mean) <= norm.ppf(0.95) * std
    return {"crps": scoringrules.crps_normal(y, mean, std).mean(), "coverage": covered.mean()}


def botorch_gp(X, y, Xq):
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(0)
    X, y, Xq = (torch.tensor(values) for values in (X, y[:, None], Xq))
    model = SingleTaskGP(X, y, input_transform=Normalize(X.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        posterior = model.posterior(Xq, observation_noise=True)
        return posterior.mean[:, 0].numpy(), posterior.variance[:, 0].sqrt().numpy()


botorch_gp.library = "botorch"


def sklearn_gp(X, y, Xq):
    lengths = np.full(X.shape[1], X.shape[1] ** 0.5)
    kernel = ConstantKernel() * Matern(lengths, (1e-2, 1e3), nu=2.5) + WhiteKernel(0.1, (1e-6, 10))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(Xq, return_std=True)


def extra_trees(X, y, Xq):
    forest = ExtraTreesRegressor(100, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    deviation = np.sqrt(np.mean((forest.oob_prediction_ - y) ** 2))
    return forest.predict(Xq), np.full(len(Xq), deviation)


def bayesian_ridge(X, y, Xq):
    return BayesianRidge().fit(X, y).predict(Xq, return_std=True)


# Each gives a mean and a deviation.
PEERS = {
    "botorch": botorch_gp,
    "sklearn-gp": sklearn_gp,
    "extra-trees": extra_trees,
    "ridge": bayesian_ridge,
}


def context_values(X, y, Xq):
    return np.zeros(len(Xq)), y


def trees_and_residuals(X, y, Xq):
    forest = ExtraTreesRegressor(60, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    return forest.predict(Xq), y - forest.oob_prediction_


def ridge_and_residuals(X, y, Xq):
    # With a scorer, `cv_results_` holds the leave-one-out predictions, not their squared errors.
    ridge = RidgeCV(np.logspace(-3, 3, 13), scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(X, y)
    left_out = ridge.cv_results_[:, list(ridge.alphas).index(ridge.alpha_)]
    return ridge.predict(Xq), y - left_out


# Each gives a centre for each query, and residuals to add to it.
SWEEP_PEERS = {
    "context": context_values,
    "extra-trees": trees_and_residuals,
    "ridge": ridge_and_residuals,
}


def catboost_numbers(X, y, Xq):
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes(exclude="number").columns)
    model = CatBoostRegressor(
        cat_features=text, thread_count=1, verbose=False, allow_writing_files=False
    )
    return model.fit(X, y).predict(Xq, thread_count=1)


def catboost_classes(X, y, Xq):
    from catboost import CatBoostClassifier

    text = list(X.select_dtypes(exclude="number").columns)
    model = CatBoostClassifier(
        cat_features=text, thread_count=1, verbose=False, allow_writing_files=False
    )
    return model.fit(X, y).predict_proba(Xq, thread_count=1)


catboost_numbers.takes_raw_frames = catboost_classes.takes_raw_frames = True
catboost_numbers.library = catboost_classes.library = "catboost"


def random_forest(X, y, Xq):
    return RandomForestClassifier(200, random_state=0).fit(X, y).predict_proba(Xq)


def logistic_regression(X, y, Xq):
    return LogisticRegression().fit(X, y).predict_proba(Xq)


# Each takes classes numbered from 0, and gives a probability for each.
CLASS_PEERS = {
    "catboost": catboost_classes,
    "forest": random_forest,
    "logistic": logistic_regression,
}


def ridge_regression(X, y, Xq):
    return RidgeCV(np.logspace(-3, 3, 13)).fit(X, y).predict(Xq)


def boosted_numbers(X, y, Xq):
    return HistGradientBoostingRegressor(random_state=0).fit(X, y).predict(Xq)


def boosted_classes(X, y, Xq):
    return HistGradientBoostingClassifier(random_state=0).fit(X, y).predict_proba(Xq)


# By whether the target holds classes.
CHEAP_PEERS = {
    False: (ridge_regression, boosted_numbers),
    True: (logistic_regression, boosted_classes),
}
