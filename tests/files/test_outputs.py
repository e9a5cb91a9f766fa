"""No command replaces a file unasked, shows an ignored column, or leaves outdated results."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")

FORMATS = {
    "a.csv": (pd.DataFrame.to_csv, pd.read_csv),
    "a.xlsx": (pd.DataFrame.to_excel, pd.read_excel),
    "a.parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
}


@pytest.mark.parametrize(
    "command",
    [
        *(f"predict a.csv -t y --out mine.{kind}" for kind in ("csv", "xlsx", "parquet", "json")),
        "predict a.csv -t y --plot mine.png",
        "impute a.csv --out mine.csv.gz",
        "forecast a.csv --time x -t y --horizon 1 --out mine.tsv",
        "forecast a.csv --time x -t y --horizon 1 --plot mine.svg",
        "suggest a.csv --maximize y --out mine.csv",
        "suggest a.csv --maximize y --plot mine.pdf",
        "evaluate a.csv -t y --report mine.html",
        "explain a.csv -t y --report mine.html",
        "complete a.png --keep 3 --out mine.png",
        "complete a.png --keep 3 --out new.png --plot mine.png",
    ],
)
def test_no_file_is_replaced_without_force(cli, line, command):
    line.to_csv("a.csv", index=False)
    Image.new("L", (4, 4)).save("a.png")
    (mine := Path(command.split()[-1])).write_text("a year of work")
    assert "already exists" in (message := cli(command, status=2).err) and "--force" in message
    assert mine.read_text() == "a year of work"


def test_force_replaces_a_file_and_an_empty_one_needs_none(cli, line):
    line.to_csv("a.csv", index=False)
    Path("b.csv").touch()
    cli("predict a.csv -t y --out b.csv")
    cli("predict a.csv -t y --out b.csv --all-rows --force")
    assert len(pd.read_csv("b.csv")) == 12


def test_a_file_that_is_piped_in_is_known_as_the_input(cli, line, monkeypatch):
    def piped(command, **options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("a.csv").read_bytes())))
        return cli(f"{command} --out a.csv", **options)

    line.to_csv("a.csv", index=False)
    assert "is an input" in piped("predict - -t y", status=2).err
    assert "would be lost" in piped("forecast - --time x -t y --horizon 1 --force", status=2).err
    piped("predict - -t y --force")
    written = pd.read_csv("a.csv")
    assert written[["x", "y"]].equals(line) and written.y_mean.count() == 2


@pytest.mark.parametrize(
    "command",
    [
        "evaluate a.csv -t y --split-by secret_code --json --report out.html",
        "explain a.csv -t y --json --report out.html",
        "predict a.csv -t y --out rows.csv --save out --plot out.svg",
    ],
)
def test_a_column_that_is_left_out_reaches_nothing_that_is_passed_on(cli, line, command):
    line.assign(
        secret_code=[f"secret{n % 4}" for n in range(12)],
        secret_name=[f"secret-{n}" for n in range(12)],
    ).to_csv("a.csv", index=False)
    result = cli(command, "--ignore", "secret_code")
    assert "'secret_name' is set aside" in result.err
    files = [path for path in (*Path().glob("out.*"), *Path().glob("out/*")) if path.is_file()]
    assert files and "secret" not in result.out + "".join(path.read_text() for path in files)


@pytest.mark.parametrize(
    "command",
    [
        "predict a.csv -t y --ignore y",
        "predict a.csv -t y --group z --ignore z",
        "evaluate a.csv -t y --noise-column z --ignore z",
        "forecast a.csv --time x -t y --horizon 1 --ignore x",
    ],
)
def test_a_column_that_must_be_used_cannot_be_ignored(cli, line, command):
    line.assign(z=[1, 2] * 6).to_csv("a.csv", index=False)
    assert "cannot be ignored" in cli(command, status=2).err


@pytest.mark.parametrize("name", FORMATS)
def test_a_second_run_leaves_no_earlier_draws(add_results, line, name):
    write, read = FORMATS[name]
    write(line, name, index=False)
    add_results(name, more=["sample_1", "sample_2"])
    add_results(name, copy := f"copy-{name}", more=["sample_1"])
    assert list(read(copy).filter(like="sample")) == ["y_sample_1"]
    add_results(name)
    written = read(name)
    assert written[["x", "y"]].equals(line) and written.y_mean.count() == 2
    draws = written.filter(like="sample")
    assert draws.isna().all(axis=None) and (name == "a.xlsx" or draws.columns.empty)


def test_rows_that_are_not_predicted_again_keep_their_draws(add_results, line):
    line.to_csv("a.csv", index=False)
    add_results("a.csv", more=["sample_1"])
    Path("a.csv").write_text(Path("a.csv").read_text().replace("7.5,,", "7.5,15,"))
    add_results("a.csv")
    assert pd.read_csv("a.csv").y_sample_1.dropna().to_dict() == {11: 1.5}


def test_a_class_that_is_gone_loses_its_column_and_the_users_own_stays(cli, line):
    labels = ["low" if x < 6 else "hihg" for x in line.x[:10]]
    line.assign(y=[*labels, None, None], y_p_value=0.5).to_csv("a.csv", index=False)
    cli("predict a.csv -t y --out a.csv --force")
    pd.read_csv("a.csv").replace("hihg", "high").to_csv("a.csv", index=False)
    printed = cli("predict a.csv -t y").table
    cli("predict a.csv -t y --out a.csv --force")
    for table in (printed, pd.read_csv("a.csv")):
        assert set(table.filter(like="y_p_")) == {"y_p_value", "y_p_low", "y_p_high"}
        assert (table.y_p_value == 0.5).all()


def test_results_are_renewed_in_a_query_file_without_the_target(cli, line):
    line.to_csv("a.csv", index=False)
    Path("new.csv").write_text("x\n3\n4\n")
    cli("predict a.csv -t y --query new.csv --samples 1 --out new.csv --force")
    cli("predict a.csv -t y --query new.csv --out new.csv --force")
    assert list(pd.read_csv("new.csv")) == ["x", "y_mean", "y_std", "y_lower", "y_upper"]
