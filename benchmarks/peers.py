"""The methods that anydim is compared with. Each maps (X, y, queries) to a mean and a deviation."""

import warnings

import numpy as np
import scoringrules
import threadpoolctl
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy.stats import norm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge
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


def gaussian_scores(mean, std, y):
    covered = np.abs(y - mean) <= norm.ppf(0.95) * std
    return {"crps": scoringrules.crps_normal(y, mean, std).mean(), "coverage": covered.mean()}


def botorch_gp(X, y, Xq):
    torch.manual_seed(0)
    X, y, Xq = (torch.tensor(values) for values in (X, y[:, None], Xq))
    model = SingleTaskGP(X, y, input_transform=Normalize(X.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        posterior = model.posterior(Xq, observation_noise=True)
        return posterior.mean[:, 0].numpy(), posterior.variance[:, 0].sqrt().numpy()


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


PEERS = {
    "botorch": botorch_gp,
    "sklearn-gp": sklearn_gp,
    "extra-trees": extra_trees,
    "ridge": bayesian_ridge,
}
