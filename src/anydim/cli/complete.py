"""anydim complete"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anydim.cli import options
from anydim.cli.console import say
from anydim.core.errors import AnydimError


def complete(
    image: Annotated[Path, Argument(metavar="IMAGE", help="A grey or colour picture.")],
    out: Annotated[Path, Option(metavar="FILE.png", help="The completed picture.")],
    mask: Annotated[
        Path | None,
        Option(metavar="FILE", help="A picture, white or transparent where to fill in."),
    ] = None,
    keep: Annotated[
        int | None, Option(min=0, metavar="N", help="Keep N random pixels and fill in the rest.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option("--plot", "--sheet", metavar="FILE", help="Draw context, mean, deviation, samples."),
    ] = None,
    model: options.Model = "danp-images",
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    force: options.Force = False,
) -> None:
    """Fill in a picture's missing pixels. The known ones come back unchanged."""
    from anydim.files.writing import check_output
    from anydim.images import completion
    from anydim.images.pictures import as_picture
    from anydim.report.figures import save_figure
    from anydim.report.sheets import completion_sheet

    check_output(out, force, [image, mask])
    options.check_plot(plot, force, [image, mask])
    if plot and plot.resolve() == out.resolve():
        raise AnydimError(f"--plot and --out both name {out}; give them a file each")
    picture = as_picture(image)
    picture.check_writable(out)
    result = completion.complete(
        picture, mask, keep=keep, model=model, samples=3 if plot else 0, seed=seed, device=device
    )
    result.save(out)
    say(f"filled in {result.missing.sum()} of {result.missing.size} pixels; wrote {out}")
    if plot:
        save_figure(completion_sheet([result.in_bytes()]), plot)
