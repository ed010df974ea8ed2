"""What all figures share: colours, labels, panels and saving."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dynbci.data.trials import level_label
from dynbci.errors import InputError
from dynbci.files import StrPath, whole_file

# Okabe and Ito's colours, which colour-blind readers can tell apart.
REPORT_COLOURS = {"A": "#D55E00", "V": "#0072B2", "": "#555555"}
REPORT_NAMES = {"A": "Auditory report", "V": "Visual report", "": "Unity judgment"}
TERCILE_COLOURS = ("#E69F00", "#009E73", "#3B2A80")
TERCILE_NAMES = ("fast", "middle", "slow")
MODEL_LINES = ("-", "--", ":", "-.")
GREY, BLUE = "#555555", "#0072B2"
MAX_PANELS = 240

#: Text stays editable, as journals ask, and equal figures give equal files.
SAVING: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "dynbci"}


def plain(text: Any) -> str:
    """A user's label, which matplotlib must not take for a formula."""
    return level_label(text).replace("$", r"\$")


def conditions(table: pd.DataFrame, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """The combinations of levels that the columns `names` have, in order. Each gets a panel."""
    if not names:
        return [()]
    return list(table[list(names)].drop_duplicates().sort_values(list(names)).itertuples(index=False, name=None))


def rows_at(table: pd.DataFrame, names: Iterable[str], levels: Iterable[Any]) -> pd.DataFrame:
    for name, level in zip(names, levels, strict=True):
        table = table[table[name].isna() if pd.isna(level) else table[name] == level]
    return table


def condition_title(names: Sequence[str], levels: Sequence[Any]) -> str:
    """Such as "Auditory report, reliability low"."""
    parts = (
        REPORT_NAMES[level] if name == "report" else plain(f"{name} {level_label(level) or 'empty'}")
        for name, level in zip(names, levels, strict=True)
    )
    return ", ".join(parts)


def panels(rows: int, columns: int, size: tuple[float, float] = (3.4, 2.6), **sharing: Any) -> tuple[Figure, Any]:
    """A figure with a 2-D array of axes, each of `size` inches."""
    if rows * columns > MAX_PANELS:
        raise InputError(f"This figure would have {rows * columns} panels; the limit is {MAX_PANELS}. Draw a subset.")
    figure = Figure((max(size[0] * columns + 0.5, 5.5), size[1] * rows + 0.8), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        tidy(ax)
    return figure, axes


def wrapped_panels(count: int, per_row: int, size: tuple[float, float], **sharing: Any) -> tuple[Figure, list[Axes]]:
    """`count` axes, in rows of at most `per_row`."""
    rows = -(-count // per_row)
    columns = -(-count // rows)
    figure, axes = panels(rows, columns, size, **sharing)
    for index in range(count, axes.size):
        axes.flat[index].remove()
        axes.flat[index - columns].tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    ax.xaxis.label.set_fontsize(9)
    ax.yaxis.label.set_fontsize(9)


def title(ax: Axes, text: str) -> None:
    # A given height spares matplotlib a slow search for one.
    ax.set_title(text, fontsize=9, y=1.0)


def axis_labels(figure: Figure, x: str, y: str) -> None:
    figure.supxlabel(x, fontsize=10)
    figure.supylabel(y, fontsize=10)


def model_line(index: int) -> Any:
    return MODEL_LINES[index % len(MODEL_LINES)]


def legend(figure: Figure, colours: dict[str, str], models: Sequence[str] = (), data: str = "o") -> None:
    """A key above the figure: what the `colours` mean, the marker of the `data`, and each model's line."""
    keys = {name: Line2D([], [], color=colour, linewidth=5) for name, colour in colours.items()}
    if models:
        keys["data"] = Line2D([], [], color=GREY, marker=data, linestyle="", alpha=1 if data == "o" else 0.35)
    for index, name in enumerate(models):
        keys[f" {plain(name)}"] = Line2D([], [], color=GREY, linestyle=model_line(index))
    if keys:
        widest = max(map(len, keys)) * 0.065 + 0.6
        fitting = len(keys) if sum(len(name) * 0.065 + 0.6 for name in keys) < figure.get_figwidth() else 0
        columns = fitting or max(1, int(np.floor(figure.get_figwidth() / widest)))
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=columns, frameon=False, fontsize=8.5)


def save_figure(figure: Figure, path: StrPath, overwrite: bool = False) -> None:
    """Write `figure` in the format that the suffix of `path` names."""
    with whole_file(path, overwrite) as scratch, matplotlib.rc_context(SAVING):
        figure.savefig(scratch, dpi=130)
