"""anydim predict"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from anydim.cli import options
from anydim.cli.console import print_table, say
from anydim.core.errors import AnydimError

_MOST_ROWS_SHOWN = 200


def predict(
    file: options.TableFile,
    target: options.Targets = None,
    query: Annotated[
        Path | None, Option(metavar="FILE", help="Predict these rows, not the blank ones.")
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="COL=VALUES", help="Predict on a grid: x=0:10:0.5 or sex=f,m; repeatable."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write .csv, .tsv, .xlsx or .parquet.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw a .png, .svg or .pdf.")] = None,
    interval: Annotated[float, Option(metavar="P", help="The probability in the interval.")] = 0.9,
    samples: Annotated[int, Option(min=0, metavar="N", help="Add N joint draws as columns.")] = 0,
    noise_free: Annotated[
        bool, Option("--noise-free", help="Predict the underlying function, not a new measurement.")
    ] = False,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="[COL=]LOW:HIGH", help="Limits on a target, such as 0: or 0:100."),
    ] = None,
    noise: Annotated[
        list[str] | None,
        Option(metavar="[COL=]SD", help="The known noise of a measurement; 0 for a simulator."),
    ] = None,
    group: options.Group = None,
    separate: Annotated[
        bool, Option("--separate", help="Predict each group from its own rows alone.")
    ] = False,
    features: options.Features = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    model: options.Model = "tables",
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    force: options.Force = False,
) -> None:
    """Fill in a table's blanks, each with an interval.

    Learns from the rows where the target is filled, and prints those where it is blank with
    COL_mean, COL_std, COL_lower and COL_upper added.
    """
    from anydim.models.folders import locate, read_config
    from anydim.tables.estimator import Regressor
    from anydim.tables.files import filling, writing
    from anydim.tables.files.problem import Roles, read_problem
    from anydim.tables.files.table import Reading, read_table

    if not 0 < interval < 1:
        raise AnydimError(f"--interval lies between 0 and 1, such as 0.9, not {interval:g}")
    if query and at:
        raise AnydimError("give --query or --at, not both")
    for path in (out, plot):
        writing.check_output(path, force, [file, query])
    if plot:
        from anydim.report.figures import check_picture_format

        check_picture_format(plot)
    family = read_config(locate(model)).family
    roles = Roles(target or [], group, features or [], ignore or [], categorical or [])
    if separate and not group and not family:
        raise AnydimError("--separate needs --group COL")

    reading = Reading(sheet, encoding, decimal, dates)
    table = read_table(file, reading, roles.expected(family))
    problem, queries = filling.choose_queries(
        read_problem(table, roles, family), query, at, reading, family
    )
    say(problem.summary())
    regressor = Regressor(
        model,
        bounds=filling.bounds_by_target(bounds, problem),
        noise=filling.noise_by_target(noise, problem),
        categorical=problem.categorical,
        device=device,
        random_state=seed,
        separate=separate,
    ).fit(problem.X, problem.y, problem.groups)
    prediction = filling.predict_rows(regressor, queries, noise_free)

    readable = out is None and sys.stdout.isatty() and len(queries.y) <= _MOST_ROWS_SHOWN
    results = filling.result_columns(prediction, queries, interval, samples, 2 if readable else 4)
    shown = filling.without_stale_results(queries.table, results)
    if out:
        writing.write_table(out, shown, results)
        say(f"wrote {len(results)} rows to {out}")
    elif readable:
        rows = zip(shown.text.to_numpy(), results.to_numpy(), strict=True)
        print_table([*shown.text, *results], ([*a, *b] for a, b in rows), fit=True)
    else:
        sys.stdout.buffer.write(writing.as_text(shown, results).encode())
        sys.stdout.flush()
    if plot:
        from anydim.report.figures import save_figure
        from anydim.report.predictions import prediction_figure

        save_figure(
            prediction_figure(regressor, problem, queries, prediction, interval, noise_free), plot
        )
        say(f"drew {plot}")
