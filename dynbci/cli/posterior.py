"""`dynbci posterior`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.parsing import UNRELIABLE, assignments
from dynbci.cli.running import Batch
from dynbci.cli.stored import load_plugins, plugin_option

if TYPE_CHECKING:
    from dynbci.estimation.bayes.posterior import Posterior
    from dynbci.folders.outputs import Draft


@click.command()
@click.argument("fits", metavar="FIT.h5...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for samples and figures.")
@assignments("--prior", "priors", metavar="NAME=DIST", convert=str, help="A SciPy distribution: 'lapse=beta(2,20)'.")
@click.option("--also", multiple=True, type=click.Choice(["loo", "kfold"]), help="Cross-validate too. Repeatable.")
@click.option("--ess", type=click.IntRange(200), default=1000, help="The effective number of draws to reach.")
@click.option("--budget", type=click.IntRange(1000), help="The most draws to make. [default: 400 x ess]")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--workers", type=click.IntRange(1), help="[default: all cores]")
@click.option("--overwrite", is_flag=True, help="Replace earlier results in the folder.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@plugin_option
def posterior(
    fits: tuple[Path, ...],
    out: Path | None,
    also: tuple[str, ...],
    workers: int | None,
    overwrite: bool,
    quiet: bool,
    plugins: tuple[str, ...],
    **sampling: Any,
) -> None:
    """Sample the posterior and the marginal likelihood of fits saved by `dynbci fit`.

    The exit status is 3 if any result failed its diagnostics.

    \b
    dynbci posterior fits/*.h5 --prior 'lapse=beta(2,20)' --also loo --out posteriors
    """
    stems = _names(fits)
    batch = Batch("posterior", out, "evidence.csv", _stored_row, stems)
    batch.check({stem: f"{stem}-posterior.nc" for stem in stems}, overwrite)
    sampling["progress"] = len(fits) == 1 and not quiet
    sample = partial(_sample, plugins, sampling, also)
    pieces = [(stem, str(path), partial(sample, path, stem)) for path, stem in zip(fits, stems, strict=True)]
    if not all(row["reliable"] for row in batch.run(pieces, workers, quiet)):
        raise SystemExit(UNRELIABLE)


def _names(fits: tuple[Path, ...]) -> list[str]:
    """The files' own names, numbered if fits from several folders share one."""
    names = [path.stem for path in fits]
    clash = len({name.casefold() for name in names}) < len(names)
    return [f"{index}-{name}" for index, name in enumerate(names, 1)] if clash else names


def _sample(
    plugins: tuple[str, ...],
    sampling: dict[str, Any],
    also: tuple[str, ...],
    path: Path,
    stem: str,
    draft: "Draft | None",
) -> tuple[dict[str, Any], str]:
    """Returns the row of the table and the text to print."""
    from dynbci.estimation.bayes.evidence import log_evidence
    from dynbci.estimation.bayes.posterior import sample_posterior
    from dynbci.estimation.result import load_fit
    from dynbci.report.marginals import plot_marginals
    from dynbci.report.style import save_figure

    result = sample_posterior(load_fit(path, load_plugins(plugins)), **sampling)
    if draft:
        result.save(draft.path(f"{stem}-posterior.nc"))
        save_figure(plot_marginals(result), draft.path(f"{stem}-posterior.png"))
    row = {"fit": str(path)} | _row(result)
    lines, warnings, reliable = [repr(result)], list(result.warnings), result.reliable
    for method in dict.fromkeys(also):
        evidence = log_evidence(result, method, seed=sampling["seed"], priors=sampling["priors"])
        row |= {method: evidence.value, f"{method} error": evidence.error}
        new = [text for text in evidence.warnings if text not in warnings]
        lines += [f"{method}: {evidence.value:.2f} +- {evidence.error:.2f}", *(f"! {text}" for text in new)]
        warnings, reliable = warnings + new, reliable and evidence.reliable
    return row | {"reliable": reliable, "warnings": " ".join(warnings)}, "\n".join(lines)


def _row(result: "Posterior") -> dict[str, Any]:
    row = {"participant": str(result.trials["participant"].values[0]), "model": result.model.name}
    return row | {"marginal": result.log_evidence, "marginal error": result.error, "pareto_k": result.pareto_k}


def _stored_row(path: Path) -> dict[str, Any]:
    from dynbci.estimation.bayes.posterior import load_posterior

    result = load_posterior(path)
    return _row(result) | {"reliable": result.reliable, "warnings": " ".join(result.warnings)}
