"""A command's arguments as its trials: files of trials, a study file that names them, or both."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import xarray as xr


def study_keywords(sources: Sequence[str], reading: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `run_study`. The command line's files and `reading` override those of the study file."""
    files = [source for source in sources if source.lower().endswith(".toml")]
    data = [source for source in sources if source not in files]
    if len(files) > 1:
        raise click.UsageError(f"Give one study file, not {len(files)}.")

    from dynbci.study.study_file import read_study_file

    keywords = read_study_file(files[0]) if files else {}
    stored = keywords.setdefault("reading", {})
    for name, value in reading.items():
        stored[name] = stored[name] | value if isinstance(value, dict) and isinstance(stored.get(name), dict) else value
    if data:
        keywords["trials"] = data[0] if len(data) == 1 else data
    if "trials" not in keywords:
        raise click.UsageError(f"{files[0]} names no data. Give the file of trials after it, or a path in [data].")
    return keywords


def read_sources(sources: Sequence[str], reading: Mapping[str, Any], takes_model: bool = False) -> "xr.Dataset":
    from dynbci.data.reading import read_trials

    keywords = study_keywords(sources, reading)
    if takes_model and keywords.keys() - {"trials", "reading"}:
        click.echo("Note: Of a study file, this command takes only [data]. Its own options set the model.", err=True)
    return read_trials(keywords["trials"], **keywords["reading"])
