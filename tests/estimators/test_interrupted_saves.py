"""Wherever a save over an earlier one stops, the old or the new loads, and saving works again."""

import errno
import itertools
import os
import shutil
from contextlib import suppress

import numpy as np
import pytest

import anydim

#: Every call by which a save changes the disk, apart from writing to a file that is still hidden.
STEPS = ("rename", "replace", "mkdir", "rmdir", "unlink", "fsync")


def network(seed):
    """Each seed has another shape, so that a mixture of two saves cannot load."""
    return anydim.build("cnp", width=4 + seed, seed=seed)


def estimator(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 5))
    return anydim.Regressor(network(seed).double()).fit(x[:, None], y)


def answers(model):
    if isinstance(model, anydim.Regressor):
        return model.predict([[0.5]]).round(5).tolist()
    return [parameter.sum().item() for parameter in model.parameters()]


def before_each_step(patch, action):
    busy = []

    def hooked(call):
        def run(*arguments, **options):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.clear()
            return call(*arguments, **options)

        return run

    for name in STEPS:
        patch.setattr(os, name, hooked(getattr(os, name)))


@pytest.mark.parametrize(
    ("make", "error"),
    [(network, KeyboardInterrupt()), (estimator, OSError(errno.EIO, "Input/output error"))],
)
def test_an_error_at_any_step(tmp_path, monkeypatch, make, error):
    old, new = make(1), make(2)
    expected, found = [answers(old), answers(new)], set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # The disk would only add time.
    for step in itertools.count():
        anydim.save(old, tmp_path, overwrite=True)
        assert not (tmp_path / ".anydim-committed").exists()
        calls = itertools.count()

        def fail(step=step, calls=calls):
            if next(calls) == step:
                raise error

        with monkeypatch.context() as patch, suppress(type(error)):
            before_each_step(patch, fail)
            anydim.save(new, tmp_path, overwrite=True)
        found.add(expected.index(answers(anydim.load(tmp_path))))
        if next(calls) <= step:
            break
    assert found == {0, 1}


@pytest.mark.parametrize("make", [network, estimator])
@pytest.mark.parametrize("over_another", [True, False])
def test_a_process_that_is_killed_at_any_step(tmp_path, monkeypatch, make, over_another):
    """It cleans up nothing, so it leaves what a copy of the folder shows at that moment."""
    old, new, folder, copies = make(1), make(2), tmp_path / "fit", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    folder.mkdir()
    if over_another:
        anydim.save(old, folder)
    with monkeypatch.context() as patch:
        before_each_step(
            patch, lambda: copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
        )
        anydim.save(new, folder, overwrite=True)

    def loaded(copy):
        with suppress(*() if over_another else [anydim.AnydimError]):
            return answers(anydim.load(copy))

    expected = [answers(old) if over_another else None, answers(new)]
    states = [expected.index(loaded(copy)) for copy in copies]
    assert states == sorted(states) and set(states) == {0, 1}
    for copy in copies[::3]:
        anydim.save(old, copy, overwrite=True)
        assert loaded(copy) == answers(old)


def test_a_private_folder_stays_private(tmp_path):
    (folder := tmp_path / "fit").mkdir(0o700)
    anydim.save(estimator(1), folder)
    assert folder.stat().st_mode & 0o777 == 0o700
