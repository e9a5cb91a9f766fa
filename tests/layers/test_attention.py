import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import anydim
from anydim.core.random import normal, seeded
from anydim.layers.attention import Attention, attend


def stock_copy(ours):
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)
    layer.self_attn.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    layer.self_attn.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    layer.self_attn.out_proj, layer.norm1, layer.norm2 = ours.output, ours.norm1, ours.norm2
    layer.linear1, _, layer.linear2 = ours.feed_forward
    return layer


def test_danp_equals_the_papers_dense_mask_on_stock_layers():
    model = anydim.build("danp").double()
    xc, yc, xq = (normal(shape, seeded(0)).double() for shape in [(2, 7, 3), (2, 7, 2), (2, 5, 3)])
    posterior = model.condition(xc, yc, samples=1, generator=seeded(1))

    labels = torch.cat([yc, yc.new_zeros(2, 5, 2)], 1)
    tokens = model.tokenise(torch.cat([xc, xq], 1), labels).flatten(1, 2)
    forbidden = (torch.arange(24) >= 14).expand(24, 24)
    for layer in model.transformer.layers:
        tokens = stock_copy(layer)(tokens, forbidden)
    z = posterior.state[1][0, :, None].expand(-1, 10, -1)
    loc, raw = model.decoder.rest(
        model.decoder.first(torch.cat([tokens[:, 14:], z], -1)).relu()
    ).unbind(-1)

    prediction = posterior.predict(xq)
    assert_close(prediction.mean, loc.view(2, 5, 2))
    assert_close(prediction.std, 0.1 + 0.9 * F.softplus(raw).view(2, 5, 2))


def test_the_path_for_tiny_sets_equals_fused_attention():
    q, k, v = normal((3, 5, 3, 32), seeded(0))
    mask = torch.tensor([[1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 0, 0], [1, 1, 0]]).bool()
    bias = torch.zeros(5, 3).masked_fill(~mask, -torch.inf)
    assert_close(attend(q, k, v, 8, mask), attend(q, k, v, 8, bias))
    assert attend(q, k, v, 8, mask)[3].abs().sum() == 0
    assert_close(attend(q, k, v, 8, None), attend(q, k, v, 8, torch.zeros(5, 3)))


def test_a_part_that_the_draws_share_may_be_given_once():
    layer, once, drawn = Attention(8, 8, 8, 8), torch.randn(2, 5, 8), torch.randn(6, 5, 8)
    repeated = once.repeat(3, 1, 1)
    assert_close(layer(once, once, drawn), layer(repeated, repeated, drawn))
    assert_close(layer(drawn, once, once), layer(drawn, repeated, repeated))
