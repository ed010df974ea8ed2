"""`dynbci posterior`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.parsing import assignments
from dynbci.cli.running import run_each
from dynbci.errors import InputError
from dynbci.files import refuse_existing

if TYPE_CHECKING:
    from dynbci.estimation.result import Fit

UNRELIABLE = 3  # the exit status when a diagnostic fails


@click.command()
@click.argument("fits", metavar="FIT.h5...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for samples and figures.")
@assignments("--prior", "priors", metavar="NAME=DIST", convert=str, help="A SciPy distribution: 'lapse=beta(2,20)'.")
@click.option("--also", multiple=True, type=click.Choice(["loo", "kfold"]), help="Cross-validate too. Repeatable.")
@click.option("--ess", type=click.IntRange(200), default=1000, help="The effective number of draws to reach.")
@click.option("--budget", type=click.IntRange(1000), help="Likelihood evaluations to spend. [default: 400 x ess]")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--workers", type=click.IntRange(1), help="[default: all cores]")
@click.option("--overwrite", is_flag=True, help="Replace earlier results in the folder.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
def posterior(
    fits: tuple[Path, ...],
    out: Path | None,
    also: tuple[str, ...],
    workers: int | None,
    overwrite: bool,
    quiet: bool,
    **sampling: Any,
) -> None:
    """Sample the posterior and the marginal likelihood of fits saved by `dynbci fit`.

    The exit status is 3 if any result failed its diagnostics.

    \b
    dynbci posterior fits/*.h5 --prior 'lapse=beta(2,20)' --also loo --out posteriors
    """
    stems = [out and out / name for name in _names(fits)]
    if out:
        for path in (out / "evidence.csv", *(path for stem in stems if stem for path in _paths(stem))):
            refuse_existing(path, overwrite)

    import pandas as pd

    from dynbci.estimation.bayes.posterior import checked_target
    from dynbci.estimation.result import load_fit
    from dynbci.files import write_csv

    loaded = [load_fit(path) for path in fits]
    for fit in loaded:
        checked_target(fit.model, fit.trials, sampling["priors"], fit.resolution)
    sampling["progress"] = len(fits) == 1 and not quiet
    calls = {
        str(path): partial(_sample, fit, sampling, also, stem, overwrite)
        for path, fit, stem in zip(fits, loaded, stems, strict=True)
    }
    rows, failed = run_each(calls, "Sampling", workers, quiet)
    if out and rows:
        write_csv(pd.DataFrame({"fit": path, **row} for path, row in rows.items()), out / "evidence.csv", overwrite)
        click.echo(f"Wrote evidence.csv and each fit's samples and figure in {out}")
    if failed:
        raise InputError("\n".join(failed))
    if not all(row["reliable"] for row in rows.values()):
        raise SystemExit(UNRELIABLE)


def _names(fits: tuple[Path, ...]) -> list[str]:
    """The files' own names, numbered if fits from several folders share one."""
    names = [path.stem for path in fits]
    clash = len({name.casefold() for name in names}) < len(names)
    return [f"{index}-{name}" for index, name in enumerate(names, 1)] if clash else names


def _paths(stem: Path) -> Iterator[Path]:
    return (stem.with_name(f"{stem.name}-posterior{suffix}") for suffix in (".nc", ".png"))


def _sample(
    fit: "Fit", sampling: dict[str, Any], also: tuple[str, ...], stem: Path | None, overwrite: bool
) -> tuple[dict[str, Any], str]:
    """Returns the row of the table and the text to print."""
    from dynbci.estimation.bayes.evidence import log_evidence
    from dynbci.estimation.bayes.posterior import sample_posterior
    from dynbci.report.marginals import plot_marginals
    from dynbci.report.style import save_figure

    result = sample_posterior(fit, **sampling)
    if stem:
        samples, figure = _paths(stem)
        result.save(samples, overwrite)
        save_figure(plot_marginals(result), figure, overwrite)
    row: dict[str, Any] = {"participant": fit.participant, "model": fit.model.name}
    row |= {"marginal": result.log_evidence, "marginal error": result.error, "pareto_k": result.pareto_k}
    lines, warnings, reliable = [repr(result)], list(result.warnings), result.reliable
    for method in dict.fromkeys(also):
        evidence = log_evidence(result, method, seed=sampling["seed"], priors=sampling["priors"])
        row |= {method: evidence.value, f"{method} error": evidence.error}
        new = [text for text in evidence.warnings if text not in warnings]
        lines += [f"{method}: {evidence.value:.2f} +- {evidence.error:.2f}", *(f"! {text}" for text in new)]
        warnings, reliable = warnings + new, reliable and evidence.reliable
    return row | {"reliable": reliable, "warnings": " ".join(warnings)}, "\n".join(lines)
