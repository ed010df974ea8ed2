"""Maximum-likelihood fits."""

import math
from collections.abc import Iterable

import xarray as xr
from threadpoolctl import threadpool_limits

from dynbci.data.overview import response_flags
from dynbci.errors import InputError
from dynbci.estimation.api import bind, checked_resolution, checked_seed
from dynbci.estimation.kinds import strategy_for
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.result import Fit
from dynbci.estimation.search.climb import Mapper, Optimum, best_of, climb
from dynbci.estimation.search.multistart import search
from dynbci.estimation.search.uncertainty import at_bounds, standard_errors
from dynbci.estimation.space import Params, Vector
from dynbci.observers.base import Observer
from dynbci.workers.pool import checked_workers
from dynbci.workers.search_map import search_map

FINER = 2.0  # the resolution of the solve that measures the numerical error, relative to the fit's
LARGE_ERROR = 1.0  # nats
DISAGREE = 1.0  # nats
EDGE_GAIN = 3.0  # nats that a fit may lose on a wider grid before that grid is taken


def fit(
    model: Observer,
    trials: xr.Dataset,
    seed: int = 0,
    *,
    resolution: float = 1.0,
    effort: int = 1,
    starts: Iterable[Params] = (),
    nested: Iterable[Fit] = (),
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit `model` to one participant's trials by maximum likelihood.

    Args:
        model: The observer.
        trials: One participant's, from `read_trials` or `simulate`.
        seed: Draws the starts of the search.
        resolution: Of the solver, from 0.25 to 8. Higher is slower and more accurate.
        effort: Multiplies the search. At 0 it only climbs from `starts` and `nested`.
        starts: Values to climb from as well. The result is no worse than any of them.
        nested: Fits of models that this one contains. The result is no worse than these.
        workers: How many processes to use. By default it is one, since each takes seconds to start and 300 MB of
            memory. The result does not depend on it.
        progress: Show a progress bar.
    """
    likelihood, seed, resolution = bind(model, trials), int(checked_seed(seed)), checked_resolution(resolution)
    if len(people := set(trials["participant"].values.tolist())) > 1:
        raise InputError(
            f"fit takes one participant, and these trials have {len(people)}. Use split_participants, or a study."
        )
    model.refuse_milliseconds()
    if effort not in range(101):
        raise InputError(f"effort must be a whole number from 0 to 100, not {effort!r}.")
    if likelihood.task.timed and (likelihood.cells["bin"] == likelihood.task.bins).all():
        raise InputError(f"No usable trials: all are missed or later than the window of {likelihood.task.window:g} s.")
    space = likelihood.space
    given = [space.coordinates(space.resolve(start)) for start in starts]
    given += [_embedded(likelihood, smaller) for smaller in nested]
    if not (effort or given):
        raise InputError("effort=0 only climbs from starts and nested fits, and none was given.")
    strategy, notes, workers = strategy_for(likelihood), [], checked_workers(1 if workers is None else workers)
    with threadpool_limits(1), search_map(workers, model, strategy, progress) as run:
        best, lead = search(strategy, seed, resolution, given, effort, run)
        while wider := likelihood.widened(space.params(best.x)):
            on_wider = bind(wider, trials)
            if _best_climb(on_wider, [best.x], resolution, run).value > best.value - EDGE_GAIN:
                break
            likelihood = on_wider
            best, lead = search(strategy_for(likelihood), seed, resolution, [best.x, *given], effort, run)
            notes = ["The best fit owed its lead to the grid's edge, so the grid was widened: see `fit.model`."]
        unrefined = likelihood.model
        while finer := likelihood.refined(space.params(best.x)):
            likelihood = bind(finer, trials)
            best = _best_climb(likelihood, (best.x, *given), resolution, run)
        if likelihood.model != unrefined:
            notes.append("Posteriors were narrower than a cell, so the cells were refined: `fit.model` has the change.")
        # A search can profit from the solver's error, so a large one calls for a finer solve, not only for a note.
        error = _numerical_error(likelihood, best, resolution)
        if error > LARGE_ERROR and resolution < FINER:
            resolution *= FINER
            best = _best_climb(likelihood, (best.x, *given), resolution, run)
            error = _numerical_error(likelihood, best, resolution)
        params = space.params(best.x)
        errors, undetermined = standard_errors(likelihood, best.x, resolution, run)
        value = likelihood.log_likelihood(params, resolution)
    if not math.isfinite(value):
        raise InputError("Some trials are impossible under this model at every value tried. Keep lapse above 0.")
    if lead > DISAGREE:
        notes.append(
            f"The starts disagree: only one reached this optimum, and the next ended {lead:.1f} nats lower. "
            "A better one may exist: fit with another seed or more effort."
        )
    if error > LARGE_ERROR:
        notes.append(f"A finer solve changes the log-likelihood by {error:.1f} nats. Fit with a higher resolution.")
    for key, side in at_bounds(space, best.x).items():
        notes.append(f"{key} is at its {side} bound ({params[key]:.4g}), so it has no standard error.")
    if undetermined:
        notes.append(f"The data do not determine {', '.join(undetermined)}, so no standard error is given.")
    return Fit(
        model=likelihood.model,
        trials=trials,
        params=params,
        bounds={str(key): parameter.bounds for key, parameter in zip(space.free, space.ranges, strict=True)},
        standard_errors={str(key): error for key, error in errors.items()},
        log_likelihood=value,
        numerical_error=error,
        diagnostics=likelihood.diagnostics(params, resolution),
        warnings=(
            *(f"Look at the data: {flag}" for flag in response_flags(trials)),
            *likelihood.warnings(params, trials),
            *notes,
        ),
        seed=seed,
        resolution=resolution,
        effort=effort,
    )


def _embedded(likelihood: Likelihood, smaller: Fit) -> Vector:
    space = likelihood.space
    values = space.adopt(likelihood.model.embed(smaller.model, smaller.params), smaller.model.varies_by)
    return space.moved((space.start_lower + space.start_upper) / 2, values)


def _best_climb(likelihood: Likelihood, starts: Iterable[Vector], resolution: float, run: Mapper) -> Optimum:
    return best_of((climb(likelihood, x, resolution, tolerance=0.05, run=run) for x in starts), 1)[0]


def _numerical_error(likelihood: Likelihood, best: Optimum, resolution: float) -> float:
    return abs(climb(likelihood, best.x, FINER * resolution, steps=0).value - best.value)
