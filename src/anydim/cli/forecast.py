"""anydim forecast"""

from pathlib import Path
from typing import Annotated

from typer import Option

from anydim.cli import options
from anydim.cli.console import for_a_person, print_table, say, show_rows


def forecast(
    file: options.TableFile,
    time: Annotated[str, Option(metavar="COL", help="The column of dates or numbers.")],
    target: Annotated[str, Option("--target", "-t", metavar="COL", help="The column to forecast.")],
    horizon: Annotated[int, Option(min=1, metavar="N", help="How many steps ahead.")],
    group: Annotated[
        str | None, Option(metavar="COL", help="One series for each of these.")
    ] = None,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="Future inputs, such as a price, by time.")
    ] = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Also score the last N steps, beside seasonal naive.")
    ] = False,
    out: options.Out = None,
    plot: options.Plot = None,
    interval: options.Interval = 0.9,
    bounds: options.Bounds = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    model: options.Model = "tables",
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Forecast the steps after each series' last value, with intervals.

    Another column is an input if its future is given: in rows whose target is blank, or in
    --future.
    """
    from dataclasses import replace

    from anydim.files import writing
    from anydim.files.results import brief
    from anydim.files.series import future_table, read_series
    from anydim.files.table import Reading, read_table

    writing.check_table_output(out, force, [], protected=[file, future])
    options.check_plot(plot, force, [file, future])
    reading = Reading(sheet, encoding, decimal, dates)
    table = read_table(file, reading, [time, target])
    later = read_table(future, replace(reading, sheet=None), [time]) if future else None
    time, target = table.column(time), table.column(target)
    group = table.column(group) if group else None
    problem, frame = read_series(table, later, time, target, group, features, ignore)

    from anydim.cli.results import number_columns
    from anydim.cli.table_options import table_options
    from anydim.forecasting.calendar import read_times
    from anydim.forecasting.forecasts import SeriesHistory

    history = SeriesHistory.of(frame, time, target, group)
    inputs = f"; inputs: {', '.join(history.inputs)}" if len(history.inputs.columns) else ""
    count = history.rows.series.nunique()
    say(f"{count} series, {history.rows.y.count()} values; step: {history.calendar}{inputs}")
    settings = table_options(problem, bounds, model=model, device=device, n_jobs=jobs)
    labels = [name for name in problem.categorical if name in history.inputs]
    settings = replace(settings, separate=True, categorical=labels)
    if backtest:
        scores = history.backtest(horizon, settings, interval)
        say(f"on the last {horizon} steps, forecast from those before:")
        lines = ([name, brief(a), brief(b), f"{c:.2f}"] for name, a, b, c in scores.itertuples())
        print_table(["", "MAE", "pinball", f"in {interval:.0%} interval"], lines, err=True)
    result = history.forecast(horizon, settings)

    readable = for_a_person(out, len(result.future))
    groups = result.future.series.rename(group) if group else None
    rows = future_table(table, read_times(frame[time]), result.times, groups)
    results = number_columns(result.prediction, interval, readable)
    show_rows(rows, results, out, readable)
    if plot:
        from anydim.report.fans import fan_chart
        from anydim.report.figures import save_figure

        save_figure(fan_chart(result, interval), plot)
        say(f"drew {plot}")
