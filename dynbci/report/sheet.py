"""Where a figure is drawn: on a sheet of a journal's width, or in the caller's axes. It also keeps the numbers."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynbci.errors import InputError, look_up
from dynbci.report import style
from dynbci.report.fonts import find_fonts
from dynbci.report.words import Words

Function = TypeVar("Function", bound=Callable[..., Any])

#: In inches: 89 and 183 mm.
WIDTHS = {"single": 3.5, "double": 7.2}
PAGE_HEIGHT, LOWEST_PANEL = 9.0, 1.0

#: The arguments that several figures have, so that each is described once.
ARGUMENTS = {
    "trials": "The trials, or a fit, which brings its own.",
    "models": "Fits of any participants and models, or a mapping from labels to fits or to `predict_trials`.",
    "by": "The columns whose levels get panels of their own. By default, those by which the fits' parameters vary.",
    "intervals": 'For a group, "within" leaves out the differences between participants\' means; "between" keeps them.',
    "width": '"single" (89 mm), "double" (183 mm) or a number of inches. By default, the narrower that suits.',
    "ax": "Your own matplotlib axes to draw in, one for each panel.",
    "unit": 'The unit of the stimuli, such as "deg" or "Hz".',
    "labels": 'Your own text for a column, level, model, participant or axis: `{"aud_rel": "Reliability"}`.',
    "legend": "Whether to draw the legend.",
}


@dataclass(frozen=True, kw_only=True)
class Looks:
    """The keywords that every figure takes."""

    width: str | float | None = None
    ax: Any = None
    unit: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    legend: bool = True


def takes_looks(function: Function) -> Function:
    """Spell out the `Looks` in a figure's signature, and describe the arguments that its docstring does not."""
    signature, doc = inspect.signature(function), inspect.getdoc(function) or ""
    *own, rest = signature.parameters.values()
    parameters = [*own, *inspect.signature(Looks).parameters.values(), *[rest] * (rest.name != "looks")]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    shared = [f"\n    {p.name}: {ARGUMENTS[p.name]}" for p in parameters if f"\n    {p.name}: " not in doc]
    function.__doc__ = doc + "\n\nArgs:" * ("Args:" not in doc) + "".join(shared)
    return function


class Sheet:
    """Make the panels first, with `grid` or `wrapped`, and end with `finish`. `source` is the trials or the design."""

    figure: Figure
    axes: list[Axes]

    def __init__(self, looks: Mapping[str, Any], source: Any = None) -> None:
        self.looks = own = Looks(**looks)
        labels = {str(text): str(label) for text, label in own.labels.items()}
        self.words = Words(unit=own.unit, labels=labels) if source is None else Words.of(source, own.unit, labels)

    def grid(self, rows: int, columns: int, size: tuple[float, float], **sharing: Any) -> Any:
        """A 2-D array of axes. Each would like to have `size` inches, but the sheet has a width and a height."""
        if self.looks.ax is not None:
            return np.array(self._given(rows * columns), object).reshape(rows, columns)
        width = self._width(columns * size[0]) / columns
        fitting = max((PAGE_HEIGHT - style.MARGINS) / rows, LOWEST_PANEL)
        height = min(size[1] * min(max(width / size[0], 0.8), 1.2), fitting)
        self.figure, axes = style.panels(rows, columns, (width, height), **sharing)
        self.axes = list(axes.flat)
        return axes

    def wrapped(self, count: int, size: tuple[float, float], **sharing: Any) -> list[Axes]:
        """`count` axes, in as few rows as leave each about `size` inches."""
        if self.looks.ax is not None:
            return self._given(count)
        shape = style.wrapping(count, max(int(self._width(count * size[0]) / size[0]), 1))
        self.axes = style.first_panels(self.grid(*shape, size, **sharing), count)
        return self.axes

    def title(self, ax: Axes, text: str) -> None:
        style.title(ax, style.plain(style.wrapped(text, self.room(ax)[0])))

    def room(self, ax: Axes) -> tuple[float, float]:
        """About how wide and high the text of `ax` may be, in inches, once the figure is laid out."""
        (width, height), place = self.figure.get_size_inches(), ax.get_subplotspec()
        if place is None:
            return ax.get_position().width * width, ax.get_position().height * height
        grid = place.get_gridspec()
        across = np.array(grid.get_width_ratios(), float)
        columns, rows = across[place.colspan].sum() / across.sum(), len(place.rowspan) / grid.nrows
        return (width - 0.6) * columns, (height - 0.3) * rows

    def heading(self, text: str) -> None:
        """Above all panels. A caller's figure keeps its own."""
        if self.looks.ax is None:
            self.figure.suptitle(style.plain(style.wrapped(text, self.figure.get_figwidth())), fontsize=style.NORMAL)

    def axis_labels(self, x: str, y: str) -> None:
        width, height = self.figure.get_size_inches()
        if self.looks.ax is None and len(self.axes) > 1:
            style.axis_labels(self.figure, style.plain(style.wrapped(x, width)), style.plain(style.wrapped(y, height)))
            return
        for ax in self.axes:
            across, up = self.room(ax)
            ax.set(xlabel=style.plain(style.wrapped(x, across)), ylabel=style.plain(style.wrapped(y, up)))

    def legend(self, colours: Mapping[str, Any], models: Sequence[str] = (), data: str = "o") -> None:
        self.keys(style.keys(colours, [self.words.model(name) for name in models], data))

    def keys(self, entries: Mapping[str, Any]) -> None:
        if self.looks.legend and self.looks.ax is None:
            style.place_keys(self.figure, entries)
        elif self.looks.legend and entries:
            self.axes[0].legend(entries.values(), map(style.plain, entries), **style.LEGEND)

    def finish(self, table: pd.DataFrame) -> Figure:
        """The figure, with `table` as its numbers."""
        for ax in self.axes:
            vars(ax)["_dynbci_table"] = table
        find_fonts(self.figure)
        return self.figure

    def _width(self, wanted: float) -> float:
        width = self.looks.width
        if width is None:
            return WIDTHS["single" if wanted <= 1.15 * WIDTHS["single"] else "double"]
        if isinstance(width, numbers.Real) and not 1.5 <= float(width) <= 40:
            raise InputError(f'width is "single", "double" or a number of inches from 1.5 to 40, not {width}.')
        return float(width) if isinstance(width, numbers.Real) else look_up("width", width, WIDTHS)

    def _given(self, count: int) -> list[Axes]:
        self.axes = list(np.ravel(np.array(self.looks.ax, object)))
        if len(self.axes) != count or not all(isinstance(ax, Axes) for ax in self.axes):
            raise InputError(
                f"This figure has {count} panel{'s' * (count != 1)}, so ax must hold as many matplotlib axes, not "
                f"{len(self.axes)}. For fewer panels, draw a subset of the trials or pass by=[]."
            )
        for ax in self.axes:
            style.tidy(ax)
        self.figure = self.axes[0].figure.figure  # type: ignore[assignment]
        return self.axes


def figure_table(figure: Figure | Axes) -> pd.DataFrame:
    """The numbers that a figure shows, a row for each point or bar. `source` is "data" or the name of a model.

    Args:
        figure: From a `plot_` function. If you drew several in one figure, pass one of the axes of the one you want.
    """
    axes = figure.axes if isinstance(figure, Figure) else [figure]
    tables = {id(table): table for ax in axes if (table := getattr(ax, "_dynbci_table", None)) is not None}
    if len(tables) != 1:
        held = f"holds {len(tables)} plots: pass the axes of one" if tables else "was not drawn by a plot_ function"
        raise InputError(f"This figure {held}.")
    return next(iter(tables.values())).reset_index(drop=True)
