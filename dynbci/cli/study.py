"""`dynbci study`."""

import errno
from pathlib import Path
from typing import Any

import click

from dynbci.cli.reading_options import reading_options

RESUME = "Finished fits are kept, and the same command resumes."


@click.command()
@click.argument("sources", metavar="[STUDY.toml] [TRIALS]...", nargs=-1, required=True)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The study's folder.")
@click.option(
    "--sample-duration",
    "sample_durations",
    type=float,
    multiple=True,
    help="In seconds; repeat for several.  [default: 1, 1/4, 1/8, 1/16 and 1/32 of the window]",
)
@click.option("--by", multiple=True, metavar="PARAMETER=COLUMN[,COLUMN]", help="One value per level; repeatable.")
@click.option(
    "--evidence",
    type=click.Choice(["bic", "aic", "aicc", "marginal", "loo", "kfold", "kfold_fit"]),
    multiple=True,
    help="What models are compared by; repeatable, and the first leads.  [default: bic]",
)
@click.option("--seed", type=click.IntRange(0), help="[default: 0]")
@click.option("--effort", type=click.IntRange(1, 100), help="Multiplies each search.  [default: 1]")
@click.option("--resolution", type=float, help="Higher is slower and more accurate.  [default: 1]")
@click.option("--workers", type=click.IntRange(1), help="Local processes.  [default: all cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--report/--no-report", default=True, help="Write report.html and the figures.")
@click.option("--overwrite", is_flag=True, help="Replace output files in a folder that no study made.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@reading_options
def study(
    sources: tuple[str, ...], out: Path, by: tuple[str, ...], quiet: bool, reading: dict[str, Any], **options: Any
) -> None:
    """Fit a family of models to every participant, compare them and write a report.

    Give a file of trials, a study file, or both. What the command line gives overrides the study file. Run the same
    command again to resume.
    """
    files = [source for source in sources if source.lower().endswith(".toml")]
    data = [source for source in sources if source not in files]
    if len(files) > 1:
        raise click.UsageError(f"Give one study file, not {len(files)}.")
    if malformed := [entry for entry in by if not all(entry.partition("=")[::2])]:
        raise click.UsageError(f"--by takes PARAMETER=COLUMN, such as sigma_a=reliability, not {malformed[0]!r}.")

    from dynbci.report.study import run_study
    from dynbci.study.study_file import read_study_file

    keywords = read_study_file(files[0]) if files else {}
    keywords |= {name: value for name, value in options.items() if value not in (None, ())}
    stored = keywords.setdefault("reading", {})
    for name, value in reading.items():
        stored[name] = stored[name] | value if isinstance(value, dict) and isinstance(stored.get(name), dict) else value
    if by:
        given: dict[str, list[str]] = {}
        for name, _, columns in (entry.partition("=") for entry in by):
            given.setdefault(name, []).extend(columns.split(","))
        keywords["by"] = keywords.get("by", {}) | given
    if data:
        keywords["trials"] = data[0] if len(data) == 1 else data
    if "trials" not in keywords:
        raise click.UsageError(f"{files[0]} names no data. Give the file of trials after it, or a path in [data].")
    try:
        result = run_study(out=out, progress=not quiet, **keywords)
    except KeyboardInterrupt:
        click.echo(f"\nInterrupted. {RESUME}", err=True)
        raise SystemExit(130) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise click.ClickException(f"Cannot write to {out}: {error.strerror}. {RESUME}") from error
    click.echo(repr(result))
    click.echo(f"\nWrote {'report.html, ' if options['report'] else ''}fits.csv and results.h5 in {out}")
