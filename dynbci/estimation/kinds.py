"""The one place that knows which likelihood and which search each kind of observer has."""

from typing import Any

from dynbci.data.questions import Columns
from dynbci.data.task import Task
from dynbci.errors import InputError
from dynbci.estimation.covariates.likelihood import CovariateLikelihood
from dynbci.estimation.covariates.strategy import CovariateStrategy
from dynbci.estimation.decisions.likelihood import DecisionLikelihood
from dynbci.estimation.decisions.strategy import DecisionStrategy
from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.grid.static_strategy import StaticStrategy
from dynbci.estimation.grid.strategy import DynamicStrategy
from dynbci.estimation.left_right.likelihood import LeftRightLikelihood
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.strategy import Strategy
from dynbci.observers.base import Observer
from dynbci.observers.deciding import DecisionObserver
from dynbci.observers.dynamic import GridObserver
from dynbci.observers.sampling import SamplingObserver


def _grid_strategy(likelihood: GridLikelihood) -> Strategy:
    return StaticStrategy(likelihood) if likelihood.model.is_static else DynamicStrategy(likelihood)


KINDS: dict[type, tuple[Any, Any]] = {
    GridObserver: (GridLikelihood, _grid_strategy),
    DecisionObserver: (DecisionLikelihood, DecisionStrategy),
    SamplingObserver: (LeftRightLikelihood, Strategy),
}


def likelihood_for(model: Observer, task: Task, columns: Columns) -> Likelihood:
    kind = _kind(model)[0]
    return CovariateLikelihood(kind, model, task, columns) if model.formulas else kind(model, task, columns)


def strategy_for(likelihood: Likelihood) -> Strategy:
    if isinstance(likelihood, CovariateLikelihood):
        return CovariateStrategy(likelihood, strategy_for)
    return _kind(likelihood.model)[1](likelihood)


def _kind(model: Observer) -> tuple[Any, Any]:
    for base in type(model).__mro__:
        if base in KINDS:
            return KINDS[base]
    if isinstance(model, Observer):
        raise InputError(f"This needs your observer {model.name}, and results store no code. Import it before loading.")
    raise InputError(f"The model must be an observer, such as DynamicObserver(), not {model!r}.")
