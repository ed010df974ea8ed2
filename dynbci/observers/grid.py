"""The grid of locations, and the observer's model of the world on it."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynbci.data.task import Task
from dynbci.errors import InputError

Array = NDArray[Any]

CELLS_PER_SPACING = 12
SPACINGS_BEYOND = 4
CONTINUOUS_SPACINGS = 7  # a scale or a left/right task gets the grid that eight buttons across its range would
MAX_CELLS = 20_000
#: The log of a prior of zero. It is finite because the kernels assume finite numbers.
IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class Grid:
    """The locations that an observer considers. It is part of the model: it bounds the prior and scales criteria.

    Args:
        low: The lower edge of the first cell, in the units of the stimuli.
        high: The upper edge of the last cell.
        cells: How many cells there are.
    """

    low: float
    high: float
    cells: int

    def __post_init__(self) -> None:
        if not (math.isfinite(self.low) and math.isfinite(self.high) and self.low < self.high):
            raise InputError(f"A grid needs finite ends, low before high, not {self.low} and {self.high}.")
        if not 3 <= self.cells <= MAX_CELLS or self.cells != int(self.cells):
            raise InputError(f"A grid has a whole number of cells from 3 to {MAX_CELLS:,}, not {self.cells:,}.")
        for name, kind in (("low", float), ("high", float), ("cells", int)):
            object.__setattr__(self, name, kind(getattr(self, name)))

    @classmethod
    def of(cls, given: Any) -> "Grid":
        """The grid that a Grid, its settings or an array of evenly spaced cell centres stands for."""
        if isinstance(given, Grid):
            return given
        if isinstance(given, dict):
            return cls(**given)
        steps = np.diff(np.atleast_1d(given).astype(float))
        if len(steps) < 3 or not np.allclose(steps, steps[0], rtol=1e-6, atol=0):
            raise InputError("grid takes Grid(low, high, cells) or an array of evenly spaced cell centres.")
        return cls(given[0] - steps[0] / 2, given[-1] + steps[0] / 2, len(given))

    @classmethod
    def default(cls, task: Task, stimuli: tuple[float, float] | None = None) -> "Grid":
        """12 cells per mean button spacing, 4 spacings past the outer buttons, and at least one past the `stimuli`."""
        low, high = task.response_range
        if not low < high:
            raise InputError("The design has only one location, so it implies no grid. Give buttons, or a grid.")
        inner = len(task.buttons) - 1 if task.response == "buttons" and not task.left_right else CONTINUOUS_SPACINGS
        spacing = (high - low) / inner
        lowest, highest = stimuli or (low, high)
        below, above = (max(SPACINGS_BEYOND, math.ceil(gap / spacing) + 1) for gap in (low - lowest, highest - high))
        return cls(low - below * spacing, high + above * spacing, CELLS_PER_SPACING * (below + inner + above))

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.cells

    @cached_property
    def centres(self) -> Array:
        return self.low + self.width * (np.arange(self.cells) + 0.5)

    def settings(self) -> dict[str, float]:
        return asdict(self)


class Layout:
    """The cells on which a belief is computed, and the buttons on them (none for a continuous scale).

    They are those of `grid`, each split in `refinement`, and continued until they cover `widening` times its length.
    """

    def __init__(self, grid: Grid, buttons: tuple[float, ...] = (), refinement: float = 1, widening: int = 1) -> None:
        self.grid, self.refinement, self.widening = grid, refinement, widening
        added = 2 * (grid.cells * (widening - 1) // 4)
        margin = added * grid.width
        fine = Grid(grid.low - margin, grid.high + margin, round((grid.cells + 2 * added) * refinement))
        self.locations, self.cell_width = fine.centres, fine.width
        self.buttons = np.array(buttons, float)
        self.borders = (self.buttons[1:] + self.buttons[:-1]) / 2
        #: Button k is the nearest one for the cells from `first_cells[k]` up to `first_cells[k + 1]`.
        self.first_cells = np.concatenate([[0], self.locations.searchsorted(self.borders, "right"), [fine.cells]])
        if not np.diff(self.first_cells).all():
            lonely = self.buttons[np.diff(self.first_cells).argmin()]
            raise InputError(f"No cell of the grid is nearest to the button {lonely:g}. Use a wider or finer grid.")

    @cached_property
    def button_cells(self) -> Array:
        """1 where a cell (column) is nearest to a button (row)."""
        return np.repeat(np.eye(len(self.first_cells) - 1), np.diff(self.first_cells), axis=1)


@dataclass(frozen=True)
class World:
    """What the observer assumes. `sensed` is each cell's place in the coordinates where noise is constant."""

    space: Layout
    sensed: Array
    log_prior: Array
    p_common: float

    @cached_property
    def prior(self) -> Array:
        return np.exp(self.log_prior)

    @cached_property
    def prior_moments(self) -> tuple[float, float]:
        """The prior's mean and SD, in sensed coordinates."""
        mean = float(self.prior @ self.sensed)
        return mean, math.sqrt(self.prior @ (self.sensed - mean) ** 2)
