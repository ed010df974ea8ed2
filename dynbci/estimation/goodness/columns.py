"""Which of the user's own columns a fit is checked against."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.questions import ANSWERS
from dynbci.data.trials import CANONICAL
from dynbci.errors import look_up
from dynbci.estimation.goodness.replicates import Replicates
from dynbci.estimation.space import Indices, distinct_rows

MOST_LEVELS = 12
#: Fewer trials than this can look ordered, or determined, by chance.
TELLING = 20
#: Words in the name of a column that records what happened on a trial. The last row is what `simulate` records.
OUTCOME_WORDS = {
    *("rt", "rts", "reaction", "latency", "resp", "response", "answer", "choice", "key", "keys", "button", "press"),
    *("correct", "corr", "acc", "accuracy", "error", "hit", "feedback", "reward", "score", "rating", "conf"),
    *("miss", "timeout", "late", "outlier"),
    *("samples", "forced", "lapsed", "missed", "confidence"),
}
EARLIER_WORDS = {"previous", "prev", "last", "lag"}


def own_columns(replicates: Replicates, chosen: Sequence[str] | None) -> tuple[list[str], dict[str, str]]:
    """The columns to check, and the reason for each that is left out.

    A column that records the outcome, such as `correct`, predicts the outcome even under the true model.
    """
    columns = replicates.columns
    if chosen is not None:
        chosen = [chosen] if isinstance(chosen, str) else list(chosen)
        for name in chosen:
            look_up("column", name, columns)
        return chosen, {}
    kept, left_out = [], {}
    for name, values in columns.items():
        if name in CANONICAL or (levels := len(pd.unique(values))) < 2:
            continue
        if name in replicates.conditions:
            kept.append(name)
        elif _named_as_outcome(name) or follows_outcome(replicates, values):
            left_out[name] = "seems to record the outcome"
        elif values.dtype.kind not in "iuf" and levels > 2 * MOST_LEVELS:
            left_out[name] = f"has {levels:,} different texts"
        else:
            kept.append(name)
    return kept, left_out


def follows_outcome(replicates: Replicates, values: NDArray[Any]) -> bool:
    """Whether, within conditions, `values` follow from the answers, settle one (as a finer name for the response
    does), or are in the order of an answer or of RT."""
    columns, codes = replicates.columns, pd.factorize(values, sort=True)[0]
    answers = [columns[name] for name in ANSWERS if name in columns]
    pairs = [(answers, codes), *(([codes], pd.factorize(answer)[0]) for answer in answers)]
    if any(_settles(replicates.condition, *pair) for pair in pairs):
        return True
    orders = [(replicates.condition, answer) for answer in answers]
    if "rt" in columns:
        orders += [(replicates.condition, columns["rt"]), (np.zeros_like(codes), columns["rt"])]
    return any(_in_order(groups, outcome, sign * codes) for groups, outcome in orders for sign in (1, -1))


def _settles(condition: Indices, causes: list[NDArray[Any]], codes: Indices) -> bool:
    """Whether `codes` vary within conditions, but never among the many trials that also agree in `causes`."""
    varies, cell = _varies_within(condition, codes), distinct_rows([condition, *causes])[1]
    return bool(varies.sum() - len(np.unique(cell[varies])) >= TELLING and not _varies_within(cell, codes).any())


def _named_as_outcome(name: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return bool(words & OUTCOME_WORDS) and not words & EARLIER_WORDS


def _varies_within(groups: Indices, values: NDArray[Any]) -> NDArray[np.bool_]:
    """For each trial, whether its group holds more than one of `values`."""
    one = np.empty(groups.max(initial=0) + 1, values.dtype)
    one[groups] = values
    return np.bincount(groups, values != one[groups])[groups] > 0


def _in_order(groups: Indices, outcome: NDArray[Any], codes: Indices) -> bool:
    """Whether `codes` never fall as the outcome rises within a group."""
    groups, outcome, codes = (values[~np.isnan(outcome)] for values in (groups, outcome, codes))
    if (_varies_within(groups, outcome) & _varies_within(groups, codes)).sum() < TELLING:
        return False
    order = np.lexsort([codes, outcome, groups])
    return not ((np.diff(codes[order]) < 0) & (np.diff(groups[order]) == 0)).any()
