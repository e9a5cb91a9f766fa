"""The manual's commands and snippets, each page in order in a folder of its own."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from anydim.core.limits import LIMITS
from anydim.families import training
from anydim.images.pictures import MOST_PIXELS
from anydim.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHORTER = {"train": ["--steps", "4"], "score": ["--batches", "2"]}


def runnable(page):
    blocks = BLOCK.findall(page.read_text())
    return [block for block in blocks if block[0] in ("sh", "python", "toml")]


def anchor_of(heading):
    """As GitHub makes it: lower case, no punctuation, and hyphens for spaces."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.stem)
def test_a_page_runs(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(training, "HELD_OUT_BATCHES", 3)
    monkeypatch.setattr(registry, "ARCHITECTURES", dict(registry.ARCHITECTURES))
    names = {}
    for language, file, code in runnable(page):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code.replace("steps=1600", "steps=4"), names)
        else:
            for program, command, *flags in map(shlex.split, code.replace("\\\n", "").splitlines()):
                if program == "anydim":
                    result = cli(command, *flags, *SHORTER.get(command, ()))
                    assert result.out or "--out" in flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, _, anchor in (t.partition("#") for t in re.findall(r"]\((.+?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in map(anchor_of, headings)


def test_the_readmes_output_is_the_demos(cli):
    table = cli("predict", ROOT / "examples/penguins.csv", "--target", "body_mass_g").table
    shown = re.findall(
        r"^(?:Adelie|Gentoo|Chinstrap).* (\d+) +\d+ +\d+ +\d+$", PAGES[0].read_text(), re.M
    )
    assert list(map(float, shown)) == pytest.approx(table.body_mass_g_mean.tolist(), abs=6)


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(
        r"^\| ([a-z ]+) \| ([\d,]+) \|$", (ROOT / "docs/formats.md").read_text(), re.M
    )
    real = LIMITS | {"pixels in a picture": MOST_PIXELS}
    assert dict(stated) == {what: f"{limit:,}" for what, limit in real.items()}
