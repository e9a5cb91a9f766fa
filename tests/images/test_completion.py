from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import anydim


def gradient(height, width):
    down, across = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    return np.uint8(40 + 170 * np.stack([down, across, (down + across) / 2], -1))


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
def test_a_hole_is_filled_and_the_known_pixels_are_unchanged(cli, mode):
    truth, hole = Image.fromarray(gradient(24, 30)).convert(mode), np.zeros((24, 30), bool)
    hole[8:14, 10:18] = True
    damaged = truth.copy()
    damaged.paste(0 if mode in "LP" else (0, 0, 0), mask=Image.fromarray(hole))
    damaged.save("in.png")
    Image.fromarray(hole).save("mask.png")
    cli("complete in.png --mask mask.png --out out.png --plot sheet.png")
    result, truth = (np.asarray(p.convert("RGBA"), int) for p in (Image.open("out.png"), truth))
    assert_array_equal(result[~hole], truth[~hole])
    assert np.abs(result - truth)[hole].mean() < (16 if mode == "P" else 6)
    assert Path("sheet.png").stat().st_size > 5000


def test_a_large_picture_goes_through_tiles_without_seams():
    truth = gradient(50, 70)[..., 2]
    result = anydim.complete(truth, keep=500, samples=2)
    error = result.mean.astype(int) - truth
    assert result.missing.sum() == 50 * 70 - 500 and result.samples.shape == (2, 50, 70)
    assert np.abs(error).mean() < 3 and np.abs(np.diff(error.mean(0))).max() < 3
    assert_array_equal(result.std > 0, result.missing)


def test_a_hole_wider_than_a_tile_is_filled_from_its_rim():
    hole = np.zeros((20, 110), bool)
    hole[:, 10:100] = True
    result = anydim.complete(np.full(hole.shape, 0.7), hole)
    assert np.abs(result.mean / 255 - 0.7).max() < 0.25


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("in.png --out out.png", "--mask"),
        ("in.png --keep 9999 --out out.png", "cannot keep"),
        ("in.png --mask small.png --out out.png", "the mask is shaped"),
        ("in.png --keep 5 --out in.png", "is an input"),
        ("in.png --keep 5 --out new.png --plot in.png --force", "would be lost"),
        ("in.png --keep 5 --out out.jpg", "end its name"),
        ("text.png --keep 5 --out out.png", "as a picture"),
        ("cut.png --keep 5 --out out.png", "cut.png"),
        ("huge.png --keep 5 --out out.png", "the limit"),
        ("none.png --keep 5 --out out.png", "No such file"),
    ],
)
def test_a_mistake_gets_one_line(cli, flags, message):
    Image.fromarray(gradient(20, 20)).save("in.png")
    Image.new("L", (5, 5)).save("small.png")
    Image.new("1", (3000, 3000)).save("huge.png")
    Path("text.png").write_text("no picture")
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:80])
    assert message in cli(f"complete {flags}", status=2).err
