"""The page of a group fit."""

import pandas as pd

from dynbci.folders.outputs import Draft
from dynbci.observers.formulas import as_written
from dynbci.report.album import Album
from dynbci.report.effects import plot_effects, plot_participants
from dynbci.report.pages import render
from dynbci.study.group_result import GroupFit, shown


def write_group_page(group: GroupFit, draft: Draft, name: str) -> None:
    page, album, effects = draft.path(name), Album(draft, {}), group.effects[group.effects["kind"] != "intercept"]
    if len(effects):
        album.add("effects", plot_effects, group)
    album.add("participants", plot_participants, group)
    population = group.population
    varied = {name: entry for name, entry in group.model.varies_by.items() if entry}
    fitted = set(group.effects["parameter"])
    content = {
        "group": group,
        "warnings": [*group.warnings, *album.undrawn],
        "within": {name: ", ".join(as_written(entry)) for name, entry in varied.items() if name in fitted},
        "effects": pd.DataFrame(
            {
                "Parameter": effects["parameter"],
                "Term": effects["term"],
                "Effect [95%]": _intervals(effects, "estimate", ""),
                "Link": effects["link"],
                "Baseline": effects["baseline"].map(shown),
                "Step": effects["step"],
                "Change [95%]": _intervals(effects, "change", "change_"),
            }
        ),
        "population": pd.DataFrame(
            {
                "Mean [95%]": _intervals(population, "mean", ""),
                "SD [95%]": _intervals(population, "sd", "sd_"),
                "Link": population["link"],
            },
            population.index.rename("Parameter"),
        ).reset_index(),
    }
    page.write_text(render("group.html", content, album), "utf-8")


def _intervals(table: pd.DataFrame, name: str, prefix: str) -> list[str]:
    rows = table[[name, f"{prefix}lower", f"{prefix}upper"]].itertuples(index=False)
    return ["{} [{}, {}]".format(*map(shown, row)) for row in rows]
