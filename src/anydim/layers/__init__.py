"""The building blocks of the models."""

from anydim.layers.aggregator import DimensionAggregator
from anydim.layers.attention import Attention, SelfAttention
from anydim.layers.heads import GaussianDecoder, LatentHead, floored_std
from anydim.layers.mlp import mlp
from anydim.layers.transformer import Transformer, TransformerLayer

__all__ = [
    "Attention",
    "DimensionAggregator",
    "GaussianDecoder",
    "LatentHead",
    "SelfAttention",
    "Transformer",
    "TransformerLayer",
    "floored_std",
    "mlp",
]
