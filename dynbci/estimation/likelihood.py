"""An observer bound to binned trials. Fits, posteriors and studies work on this alone, whatever the observer."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # its stats load on first use, which takes a third of a start
import xarray as xr
from numpy.typing import NDArray

from dynbci.data.questions import ANSWERS, Columns
from dynbci.data.task import Task
from dynbci.data.trials import TIMING
from dynbci.errors import InputError
from dynbci.estimation.space import Indices, ParameterSpace, Vector, distinct_rows
from dynbci.observers.base import Observer
from dynbci.observers.parts import Values

COINCIDENCE = 20  # repeated outcomes, past which a column that never differs between them follows the response


class Likelihood(ABC):
    """`model` on `columns`: the variables of trials, or of a design's conditions when there are no responses.

    Trials with the same condition and outcome form one *cell*. Methods take resolved values (`space.resolve` or
    `space.params`). `resolution` trades time for accuracy; 1 is the default.
    """

    #: Resolution at which a search may explore before it polishes at 1.
    coarse = 1.0
    #: The parameters that `at_offsets` can move by another amount on each trial.
    direct: Collection[str] = ()

    def __init__(self, model: Observer, task: Task, columns: Columns) -> None:
        assert not model.formulas, "kinds.likelihood_for binds a model with formulas"
        self.model, self.task, self.columns = model, task, columns
        split = [column for names in model.varies_by.values() for column in names if column not in (*ANSWERS, "rt")]
        for column in split:
            if column not in columns:
                raise InputError(f"by names the column {column!r}, but there are only: {', '.join(columns)}.")
        names = dict.fromkeys([*(name for name in ("report", "s_a", "s_v", *TIMING) if name in columns), *split])
        if not len(columns["s_a"]):
            raise InputError("There are no usable trials.")
        first, self.condition_of_trial = distinct_rows([columns[name] for name in names])
        self.conditions: dict[str, NDArray[Any]] = {name: columns[name][first] for name in names}
        self.space = ParameterSpace(model, task, self.conditions, self._idle())
        if "response" in columns:
            for column in set(split) - {"report", "s_a", "s_v"}:
                refuse_outcome(column, columns)
            outcomes = self.outcomes_of(columns)
            first, self.cell_of_trial = distinct_rows([self.condition_of_trial, *outcomes.values()])
            self.condition_of_cell = self.condition_of_trial[first]
            self.cells = {name: values[first] for name, values in outcomes.items()}
            self.counts: Vector = np.bincount(self.cell_of_trial, columns.get("count")).astype(float)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process binds the trials once, and keeps its recent solves from one job to the next."""
        token = vars(self).setdefault("_token", uuid.uuid4())
        return _bound_once, (token, type(self), *self._arguments())

    def _arguments(self) -> tuple[Any, ...]:
        return self.model, self.task, self.columns

    @abstractmethod
    def outcomes_of(self, columns: Columns) -> dict[str, NDArray[Any]]:
        """What each trial is scored on, such as its RT bin and button. `cells` holds these per cell."""

    @abstractmethod
    def probabilities(self, params: Values, resolution: float = 1.0) -> Vector:
        """The probability, or density, of each cell given its condition."""

    @abstractmethod
    def predict(self, params: Values, resolution: float = 1.0) -> xr.DataArray:
        """The distribution of outcomes. Its first dimension is `condition`; the caller labels that."""

    @abstractmethod
    def draw(self, params: Values, conditions: Indices, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
        """Simulated response variables, for one trial per entry of `conditions`."""

    def _idle(self) -> tuple[str, ...]:
        """The parameters that these trials give no reason to estimate."""
        return ()

    def batch(self, params: Sequence[Values], resolution: float = 1.0) -> NDArray[np.float64]:
        """`probabilities` as (params, cell). A subclass may be quicker with many at once."""
        return np.array([self.probabilities(each, resolution) for each in params], float)

    def at_offsets(
        self, params: Sequence[Values], cells: Indices, offsets: Mapping[str, Vector], resolution: float
    ) -> NDArray[np.float64]:
        """The probabilities of `cells` as (params, cell). Each has its own `offsets` on the links of `direct` ones."""
        return self.batch(params, resolution)[:, cells]

    def log_likelihood(self, params: Values, resolution: float = 1.0) -> float:
        seen = self.counts > 0
        with np.errstate(divide="ignore"):
            return float(np.sum(self.counts[seen] * np.log(self.probabilities(params, resolution)[seen])))

    def starts(self, seed: int) -> Iterator[Vector]:
        """Points from which a search may start, in search coordinates."""
        low, high = self.space.start_lower, self.space.start_upper
        yield from low + (high - low) * scipy.stats.qmc.Sobol(len(low), rng=seed).random(128)

    def diagnostics(self, params: Values, resolution: float = 1.0) -> dict[str, float]:
        """Further numbers that a fit reports."""
        return {}

    def warnings(self, params: Values, trials: xr.Dataset) -> list[str]:
        """What a reader of a fit at `params` must know, in plain words."""
        return []

    def refined(self, params: Values) -> Observer | None:
        """The model to refit with, if a result at `params` would hinge on this one's discretisation."""
        return None

    def widened(self, params: Values) -> Observer | None:
        """The model to set beside this one, if a result at `params` may owe something to the edge of its grid."""
        return None

    def grid_locations(self) -> Vector | None:
        """The centres of the cells on which the observer computes, if it has a grid."""
        return None


def refuse_outcome(name: str, columns: Columns) -> None:
    """A column such as `correct` or `log_rt` follows from the stimuli and the outcome, so it is no condition."""
    stimuli = distinct_rows([columns[each] for each in ("report", "s_a", "s_v") if each in columns])[1]
    first, _ = distinct_rows([stimuli, columns[name]])
    varies = np.bincount(stimuli[first])[stimuli] > 1
    if varies.any():
        stimuli, column = stimuli[varies], distinct_rows([columns[name][varies]])[1]
        outcomes = [stimuli, *(columns[answer][varies] for answer in ANSWERS if answer in columns)]
        distinct = len(distinct_rows(outcomes)[0])
        by_answers = len(column) - distinct >= COINCIDENCE and len(distinct_rows([*outcomes, column])[0]) == distinct
        measures = (columns[each][varies] for each in ("rt", "response") if each in columns)
        finer = (_is_finer(column, columns[answer][varies], stimuli) for answer in ANSWERS if answer in columns)
        if by_answers or any(finer) or any(_goes_in_step(column, measure, stimuli) for measure in measures):
            raise InputError(
                f"No parameter can vary by {name!r}: it follows from the stimuli and the response, and the outcome of "
                'a trial cannot set what caused it. A latency may vary by "response".'
            )


def _is_finer(column: Indices, answers: Vector, stimuli: Indices) -> bool:
    """Whether `column` settles `answers` on trials of the same stimuli, as another name for the response does."""
    (first, level), (_, outcome) = distinct_rows([stimuli, column]), distinct_rows([stimuli, answers])
    if (outcome[first][level] != outcome).any():
        return False
    # Only a repeated level of a rarer answer could have shown otherwise.
    sizes, commonest = np.bincount(outcome)[outcome], np.zeros(stimuli.max() + 1)
    np.maximum.at(commonest, stimuli, sizes)
    rarer = (sizes < commonest[stimuli]) | (2 * sizes <= np.bincount(stimuli)[stimuli])
    return rarer.sum() - len(np.unique(level[rarer])) >= COINCIDENCE


def _goes_in_step(column: Indices, measure: Vector, stimuli: Indices) -> bool:
    """Whether `column` only rises, or only falls, with `measure` on trials of the same stimuli."""
    order = np.lexsort([measure, stimuli])
    rises = np.diff(measure[order])
    pairs = (np.diff(stimuli[order]) == 0) & ~np.isnan(rises)
    steps, rises = np.diff(column[order])[pairs], rises[pairs]
    unusual = len(column) - np.bincount(column).max()
    if min(unusual, (rises > 0).sum()) < COINCIDENCE or not steps.any() or steps[rises == 0].any():
        return False
    return steps.min() >= 0 or steps.max() <= 0


_received: dict[uuid.UUID, Likelihood] = {}


def _bound_once(token: uuid.UUID, kind: type[Likelihood], *arguments: Any) -> Likelihood:
    _received[token] = _received.pop(token) if token in _received else kind(*arguments)
    if len(_received) > 3:
        del _received[next(iter(_received))]
    return _received[token]
