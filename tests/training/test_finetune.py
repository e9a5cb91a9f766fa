import pytest
import torch

import anydim
from anydim.tasks import GP, fixed


def changed(a, b):
    old = a.state_dict()
    return {
        name.rpartition(".")[0]
        for name, value in b.state_dict().items()
        if value.shape != old[name].shape or not torch.equal(value, old[name])
    }


def test_only_the_layers_that_depend_on_the_dimensions_are_made_anew():
    trained = anydim.build("tnp", x_dim=2, seed=5)
    assert changed(trained, anydim.adapt(trained, x_dim=1)) == {"embedding.network.0"}
    assert changed(trained, anydim.adapt(trained, y_dim=3)) == {
        "embedding.network.0",
        "decoder.rest.0",
    }
    danp = anydim.build("danp", seed=5)
    assert not changed(danp, anydim.adapt(danp, x_dim=9, y_dim=4))


@pytest.mark.parametrize("freeze", [False, True])
def test_freezing_trains_only_the_decoder_and_the_new_layers(freeze):
    tuned = anydim.adapt(anydim.build("tnp", x_dim=2, depth=1), x_dim=1, freeze=freeze)
    start = anydim.adapt(tuned)
    anydim.train(tuned, fixed(GP(batch_size=2), 2), steps=5)
    assert (
        changed(start, tuned) == {"embedding.network.0", "decoder.first", "decoder.rest.0"}
    ) == freeze
