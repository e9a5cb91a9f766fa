"""Learning from a task's exact predictive, in place of one noisy draw from it."""

from torch import Generator, Tensor, is_grad_enabled
from torch.distributions import Normal

from anydim.core.errors import UnsupportedError
from anydim.core.masking import masked_mean
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Task


def distillation_loss(model: NeuralProcess, task: Task, generator: Generator) -> Tensor:
    """A target's Gaussian negative log-likelihood, averaged over what the oracle says it may be.

    That is log σ + ((μ − μ*)² + σ*²) / 2σ² + ½ log 2π, where the stars mark the oracle's.
    """
    assert task.oracle is not None
    context, targets = model.split(task)[0], task.targets
    state = model.encode(context, Draws(1, generator))
    own, exact = model.decode(state, Query(targets.x, targets.mask)), task.oracle(targets.x)
    if is_grad_enabled() and not own.mean.requires_grad:
        raise UnsupportedError(
            f"distil needs a gradient through the predictions, which {type(model).__name__} lacks"
        )
    at_mean = Normal(own.mean, own.std, validate_args=False).log_prob(exact.mean)
    expected = at_mean - (exact.std / own.std).square() / 2
    return -masked_mean(expected.sum(-1), targets.mask, -1).mean()
