"""anydim suggest"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from anydim.cli import options
from anydim.cli.console import for_a_person, print_table, say, show_rows
from anydim.core.errors import AnydimError

Columns = list[str] | None


def suggest(
    file: options.TableFile,
    maximize: Annotated[Columns, Option(metavar="COL", help="A result to raise.")] = None,
    minimize: Annotated[Columns, Option(metavar="COL", help="A result to lower.")] = None,
    count: Annotated[int, Option("-n", "--count", min=1, metavar="N", help="Rows to try.")] = 1,
    space: Annotated[
        Path | None, Option(metavar="FILE.toml", help="The settings' ranges and constraints.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(metavar="FILE", help="Choose among this table's rows.")
    ] = None,
    outcome: Annotated[
        Columns, Option(metavar="COLS", help="Other measured results, which are not settings.")
    ] = None,
    fix: Annotated[Columns, Option(metavar="COL=VALUE", help="A setting for this batch.")] = None,
    shared: Annotated[
        Columns, Option(metavar="COLS", help="Settings to choose once for the whole batch.")
    ] = None,
    acquisition: Annotated[
        Literal["ei", "ucb"], Option(help="Expected improvement, or a confidence bound.")
    ] = "ei",
    out: options.Out = None,
    interval: options.Interval = 0.9,
    bounds: options.Bounds = None,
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
    all_rows: options.AllRows = False,
    limit: Annotated[
        Columns, Option(metavar="COL=LOW:HIGH", help="A result to keep in range, such as cost=:20.")
    ] = None,
    match: Annotated[
        Columns, Option(metavar="COL=VALUE", help="A result to bring to a value.")
    ] = None,
    noise: options.Noise = None,
    plot: options.Plot = None,
) -> None:
    """Choose the next experiments, from a table of those so far.

    A row with a blank result is pending, and one whose result says `failed` is steered away from.
    Without --space or --candidates, the search keeps to the ranges in the table.
    """
    from anydim.core.limits import check_limit
    from anydim.files.problem import Roles
    from anydim.files.table import Reading
    from anydim.files.writing import check_table_output
    from anydim.optimize.files.campaign import Campaign
    from anydim.optimize.files.goals import Goals

    goals = Goals.of_flags(maximize, minimize, match, limit)
    if space and candidates:
        raise AnydimError("give --space or --candidates, not both")
    check_limit("points in a batch", count)
    check_table_output(out, force, [file], protected=[space, candidates])
    options.check_plot(plot, force, [file, space, candidates])
    campaign = Campaign.read(
        file,
        Reading(sheet, encoding, decimal, dates),
        Roles(goals.objectives, None, features, ignore, categorical),
        goals,
        outcome or [],
        space,
        candidates,
        model,
    )
    say(campaign.summary(ranges=not (space or candidates)))

    import pandas as pd

    from anydim.cli.results import number_columns
    from anydim.cli.table_options import table_options
    from anydim.core.notices import notify
    from anydim.files.problem import read_queries
    from anydim.optimize.files import proposals
    from anydim.optimize.files.outlook import Outlook

    problem, table = campaign.history.problem, campaign.history.problem.table
    settings = table_options(problem, bounds, noise, model=model, device=device, random_state=seed)
    optimizer = proposals.optimizer_for(campaign, acquisition, settings)
    rows = proposals.next_rows(campaign, optimizer, count, fix or [], shared or [])
    readable = for_a_person(out, count + all_rows * len(table.text))
    if problem.y.count().all():
        outlook, queries = Outlook(campaign, optimizer, settings), read_queries(rows, problem)
        prediction = outlook(queries.X)
        results = number_columns(prediction, interval, readable)
        for name, chances in outlook.chances(prediction).items():
            results[name] = [f"{chance:.{2 if readable else 3}f}" for chance in chances]
        if plot:
            from anydim.report.campaigns import campaign_figure
            from anydim.report.figures import save_figure

            save_figure(campaign_figure(outlook, queries, interval), plot)
            say(f"drew {plot}")
    else:
        results, drawn = pd.DataFrame(index=rows.text.index), ", and there is no plot" * bool(plot)
        notify(
            f"there is no result to learn from yet, so these rows just spread over the space{drawn}"
        )
    if len(campaign.goals.directions) > 1 and optimizer.front.any():
        front = proposals.pareto_rows(campaign, optimizer)
        say("the Pareto rows so far, which no other row beats in every objective:")
        lines = ([str(line), *cells] for line, *cells in front.itertuples())
        print_table(["line", *front.columns], lines, err=True)
    if readable:  # every setting must be in view, so only the empty columns may go
        rows = replace(rows, text=rows.text.loc[:, rows.text.ne("").any()])
    show_rows(rows, results, out, readable, fit=False, whole=table, all_rows=all_rows)
