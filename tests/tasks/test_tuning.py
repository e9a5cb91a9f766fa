import json

import pytest

import anydim
from anydim.tasks import Tuning
from anydim.tasks.tuning import read_tuning


def write(path, **scores):
    """One space, with a data set of ten equal results for each keyword."""
    sets = {name: {"X": [[0.5]] * 10, "y": [[score]] * 10} for name, score in scores.items()}
    path.write_text(json.dumps({"svm": sets}))


def test_hpobs_folder_gives_only_the_split_that_is_asked_for(tmp_path):
    scores = {"train": 1, "validation": 2, "test": 3}
    for split, score in scores.items():
        write(tmp_path / f"meta-{split}-dataset.json", **{split: score})
    write(tmp_path / "meta-train-dataset-augmented.json", more=4)
    (tmp_path / "bo-initializations.json").write_text('{"svm": {"test": {"test0": [1, 2]}}}')
    assert [runs.y[0] for runs in Tuning(path=tmp_path).runs[0]] == [1]
    for split, score in scores.items():
        assert [runs.y[0] for runs in Tuning(path=tmp_path, split=split).runs[0]] == [score]
    (tmp_path / "meta-train-dataset.json").unlink()
    with pytest.raises(anydim.AnydimError, match=r"no meta-train-dataset\.json"):
        read_tuning(tmp_path)


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ({"hold_out": 2}, [1, 2]),
        ({"last": 2}, [3, 4]),
        ({"hold_out": 1, "last": 1}, [3]),
        ({"hold_out": 1, "last": 9}, [1, 2, 3]),
    ],
)
def test_data_sets_are_held_out_from_the_end(tmp_path, options, scores):
    write(tmp_path / "runs.json", a=1, b=2, c=3, d=4)
    assert [runs.y[0] for runs in Tuning(path=tmp_path, **options).runs[0]] == scores


def test_files_add_to_a_space_and_never_replace_a_data_set(tmp_path):
    write(tmp_path / "a.json", iris=1, wine=2)
    write(tmp_path / "b.json", wine=2, cars=3)
    assert list(read_tuning(tmp_path)["svm"]) == ["iris", "wine", "cars"]
    with pytest.raises(anydim.AnydimError, match="no test split"):
        read_tuning(tmp_path, "test")
    write(tmp_path / "b.json", wine=5)
    with pytest.raises(anydim.AnydimError, match=r"a\.json and .*b\.json hold different runs"):
        read_tuning(tmp_path)
