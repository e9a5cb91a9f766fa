"""Translation Equivariant Transformer Neural Processes (Ashman et al., 2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points
from anydim.layers import GaussianDecoder, mlp
from anydim.layers.equivariant import EquivariantLayer


class EncodedContext(NamedTuple):
    layers: list[Tensor]
    x: Tensor
    mask: Tensor


class EquivariantTNP(NeuralProcess[EncodedContext]):
    """A TNP whose prediction moves with the data when every x is shifted.

    No token holds an x: a context point's is MLP(y, 1), and every query's MLP(0, 0). Inputs enter
    only as the differences x_i − x_j in the attention's logits. `null_key=False` gives the
    paper's softmax, under which a lone context point predicts the same at any distance.
    """

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 64,
        depth: int = 6,
        null_key: bool = True,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(x_dim=x_dim, y_dim=y_dim, min_std=min_std, score_context=score_context)
        self.outputs = y_dim
        self.embedding = mlp(y_dim + 1, width, width, width)
        self.layers: Sequence[EquivariantLayer] = nn.ModuleList(  # type: ignore[assignment]
            EquivariantLayer(x_dim, width, 4, 2 * width, null_key) for _ in range(depth)
        )
        self.decoder = GaussianDecoder(width, 2 * width, outputs=y_dim, min_std=min_std)

    def encode(self, context: Points, draws: Draws) -> EncodedContext:
        tokens = self.embedding(F.pad(context.y, (0, 1), value=1))
        offsets, memories = context.x[:, :, None] - context.x[:, None], []
        for layer in self.layers:
            memories.append(layer.plain.keys_values(tokens))
            if layer is not self.layers[-1]:
                tokens = layer(tokens, memories[-1], offsets, context.mask)
        return EncodedContext(memories, context.x, context.mask)

    def decode(self, state: EncodedContext, query: Query) -> LatentMixture:
        unlabelled = self.embedding(query.x.new_zeros(self.outputs + 1))
        tokens = unlabelled.repeat(*query.x.shape[:2], 1)
        offsets = query.x[:, :, None] - state.x[:, None]
        for layer, memory in zip(self.layers, state.layers, strict=True):
            tokens = layer(tokens, memory, offsets, state.mask)
        return self.decoder(tokens)
