"""Reductions over the entries that a mask keeps."""

import torch
from torch import Tensor


def masked_sum(values: Tensor, mask: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return torch.where(mask, values, 0).sum(dim, keepdim)


def masked_mean(values: Tensor, mask: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """The mean of the kept entries along `dim`; zero where there is none."""
    return masked_sum(values, mask, dim, keepdim) / mask.sum(dim, keepdim).clamp(min=1)
