"""What kind of response the trials hold, and each participant's buttons or range."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.cells import Cells, Floats, Mask
from dynbci.data.limits import pile, shared_limits
from dynbci.data.questions import Columns
from dynbci.data.task import MAX_BUTTONS, SIDES, are_sides, default_range
from dynbci.errors import InputError, listed

Rows = NDArray[np.intp]
#: Up to FEW distinct responses are buttons, and more than MANY are a scale. In between, the stimuli must tell.
FEW, MANY = 16, 40
ASK = "Pass buttons=[...] (--buttons), or response='continuous' (--response continuous)."
#: The columns that hold a reported location.
LOCATED = ("response", "response_other")
IF_MISSED = "If it marks a missed trial, pass values={'response': {CODE: ''}} (--value response:CODE=)."


def _values(columns: Columns, names: Sequence[str], rows: Rows) -> Floats:
    values = np.concatenate([np.zeros(0), *(columns[name][rows] for name in names if name in columns)])
    return values[~np.isnan(values)]


def _distinct(values: Floats) -> Floats:
    """Sorted distinct values. Those that differ only by rounding count once."""
    values = np.unique(values)
    return values[np.diff(values, prepend=-np.inf) > 1e-6 * np.ptp(values)] if len(values) else values


def _snapped(values: Floats, buttons: Floats) -> Floats:
    """The button that each value stands for, or NaN."""
    index, values = pd.factorize(values, use_na_sentinel=False)
    nearest = buttons[np.searchsorted((buttons[1:] + buttons[:-1]) / 2, values).clip(max=len(buttons) - 1)]
    tolerance = 1e-3 * np.diff(buttons).min() if len(buttons) > 1 else 0
    return np.where(np.abs(values - nearest) <= tolerance, nearest, np.nan)[index]


def _refuse(cells: Cells, columns: Columns, rows: Rows, values: Floats, problem: str) -> None:
    """Raise an error about the first response in `rows` that is one of `values`."""
    for name in (name for name in LOCATED if name in columns and len(values)):
        wrong: Mask = np.zeros(len(cells), dtype=bool)
        wrong[rows] = np.isin(columns[name][rows], values)
        if wrong.any() and "response" not in cells:  # One column per modality
            heard = wrong & ((columns["report"] == "A") == (name == "response"))
            cells.fail(heard if heard.any() else wrong, "response_a" if heard.any() else "response_v", problem)
        if wrong.any():
            cells.fail(wrong, name, problem)


def design_groups(columns: Columns, participants: Mapping[str, Rows]) -> list[tuple[list[str], Floats]]:
    """Participants who share stimulus locations, with those locations.

    Someone with too few trials to have met every location, or who answers at another group's locations, joins it.
    """
    own, settled = {}, {}
    for name, rows in participants.items():
        locations, seen = np.unique(_values(columns, ("s_a", "s_v"), rows), return_counts=True)
        if len(locations) <= MANY:
            own[name] = frozenset(locations.tolist())
            if seen.min() >= 3:
                settled[name] = own[name]
    designs = sorted(dict.fromkeys(settled.values()), key=len)
    groups: dict[frozenset[float] | None, list[str]] = {}
    for name, rows in participants.items():
        needed = own.get(name, frozenset()).union(np.unique(_values(columns, LOCATED, rows))[: MANY + 1].tolist())
        fitting = (
            (design for wanted in (needed, own[name]) for design in designs if wanted <= design) if name in own else ()
        )
        groups.setdefault(next(iter(fitting), None), []).append(name)
    return [
        (names, _distinct(_values(columns, ("s_a", "s_v"), np.concatenate([participants[name] for name in names]))))
        for names in groups.values()
    ]


def _kind(responses: Floats, locations: Floats) -> str | None:
    distinct = len(np.unique(responses))
    if not distinct:
        return None
    if max(len(locations), distinct) <= MANY and np.isfinite(_snapped(responses, locations)).mean() > 0.5:
        return "buttons"
    if distinct <= FEW and len(responses) >= 3 * distinct:
        return "buttons"
    if distinct > MANY:  # A dense array of loudspeakers looks like a rounded scale.
        return None if len(locations) <= MAX_BUTTONS and np.isin(responses, locations).all() else "continuous"
    return "continuous" if distinct >= 10 and distinct > 0.8 * len(responses) else None


def refuse_button_numbers(cells: Cells, columns: Columns, rows: Rows, locations: Floats) -> None:
    pressed = np.unique(_values(columns, LOCATED, rows))
    if not 0 < len(pressed) <= MANY or (pressed % 1).any() or pressed[0] < 0 or np.isin(pressed, locations).all():
        return
    numbered = pressed[-1] <= max(len(locations) * (len(locations) <= MANY), len(pressed) + 1)
    # Counts of flashes are small whole numbers too, but so are their stimuli.
    apart = locations[0] < max(pressed[0] - 1, 0) or locations[-1] > pressed[-1] + 1
    if numbered and (apart or (len(pressed) == len(locations) and pressed[0] <= 1)):
        # One number too many is a 0 for missed trials.
        zero_is_spare = pressed[0] == 0 and pressed[-1] == len(locations)
        problem = (
            f"looks like a button number: responses run from {pressed[0]:g} to {pressed[-1]:g}, and stimuli from "
            f"{locations[0]:g} to {locations[-1]:g}. Pass first_button={1 if zero_is_spare else min(pressed[0], 1):g} "
            "(--first-button) to number the buttons from the left, or buttons=[...] (--buttons) if these are their "
            "locations."
        )
        if zero_is_spare:
            problem += " If 0 marks a missed trial, also pass values={'response': {0: ''}} (--value response:0=)."
        _refuse(cells, columns, rows, pressed, problem)


def response_kind(cells: Cells, columns: Columns, participants: Mapping[str, Rows]) -> str:
    """Whether responses are "buttons" or "continuous". An unclear case is an error."""
    kinds: dict[str | None, str] = {}
    pooled = {}
    for names, locations in design_groups(columns, participants):
        rows = np.concatenate([participants[name] for name in names])
        refuse_button_numbers(cells, columns, rows, locations)
        pooled[_kind(_values(columns, LOCATED, rows), locations)] = names[0]
        kinds |= {_kind(_values(columns, LOCATED, participants[name]), locations): name for name in names}
    found = {kind: name for kind, name in (pooled | kinds).items() if kind}
    if len(found) == 2:
        raise InputError(
            f"{cells.source}: the responses of participant {found['buttons']!r} look like buttons, and those of "
            f"{found['continuous']!r} like a continuous scale. {ASK} If both are right, read them apart with where=."
        )
    if not found:
        responses = np.unique(_values(columns, LOCATED, np.arange(len(cells))))
        raise InputError(f"{cells.source}: are the responses ({listed(responses, 8)}) buttons or a scale? {ASK}")
    return next(iter(found))


def infer_buttons(cells: Cells, columns: Columns, rows: Rows, locations: Floats) -> Floats:
    """The stimulus locations if responses lie on them, pressed or not; otherwise the responses that occur."""
    responses = _values(columns, LOCATED, rows)
    snapped = _snapped(responses, locations) if len(locations) <= MANY else np.full(len(responses), np.nan)
    on = np.unique(snapped[~np.isnan(snapped)])
    off, times = np.unique(responses[np.isnan(snapped)], return_counts=True)
    if not len(off):
        if len(responses) < 100 or len(on) == len(locations):
            return locations
        targets = np.concatenate(
            [columns[s][rows][columns["report"][rows] == m] for s, m in (("s_a", "A"), ("s_v", "V"))]
        )
        targets = np.unique(_snapped(targets, locations))
        if "response_other" not in columns and len(targets) > 1 and np.isin(on, targets).all():
            locations = targets  # A location that only the ignored modality took is no button.
        if 2 * len(on) < len(locations):
            raise InputError(
                f"{cells.source}: only {listed(on)} of the locations {listed(locations)} were pressed. {ASK}"
            )
        return locations

    rare = times <= max(1, 0.002 * len(responses))
    mostly_on = np.isnan(snapped).mean() < 0.1
    usual = np.union1d(locations if mostly_on else on, off[~rare])
    buttons = np.union1d(usual, off)
    if len(buttons) > 2 and not _even(buttons):
        # Uneven buttons are believed if they are a set of their own and all in use, with none far out.
        gaps = np.diff(buttons)
        far = buttons[[0, -1]][gaps[[0, -1]] > 4 * np.array([gaps[1:].max(), gaps[:-1].max()])]
        suspects = off if len(on) == len(locations) > 2 else [v for v in off if _unprompted(columns, rows, v)]
        odd = [value for value in suspects if len(usual) > 3 and _even(usual[usual != value])]
        strays = off[rare] if rare.any() else off if mostly_on else np.intersect1d([*far, *odd], off)
    else:
        strays = off[rare] if mostly_on and rare.all() else off[:0]
    problem = (
        f"is not one of the buttons ({listed(np.setdiff1d(usual, strays))}). If it is a button, list them all with "
        f"buttons=[...] (--buttons). {IF_MISSED}"
    )
    _refuse(cells, columns, rows, strays, problem)
    return buttons


def _unprompted(columns: Columns, rows: Rows, value: float) -> bool:
    """Whether a response is given to all stimuli alike, as a code for a missed trial is and a button is not."""
    targets = np.where(columns["report"] == "V", columns["s_v"], columns["s_a"])[rows]
    own = targets[columns["response"][rows] == value]
    return len(own) > 2 and bool(np.nanstd(own) > 0.85 * np.nanstd(targets))


def _even(buttons: Floats) -> bool:
    gaps = np.diff(buttons)
    return len(gaps) < 2 or gaps.max() < 1.1 * gaps.min()


def press(cells: Cells, columns: Columns, rows: Rows, buttons: Floats, first_button: int | None) -> None:
    """Set the responses in `rows` to exactly their button's value. With `first_button` they are button numbers."""
    codes = buttons if first_button is None else np.arange(len(buttons), dtype=float) + first_button
    responses = _values(columns, LOCATED, rows)
    strays = np.unique(responses[np.isnan(_snapped(responses, codes))])
    hint = ""
    if first_button is not None:
        hint = f" The buttons stand at {listed(buttons)}; give other locations with buttons=[...] (--buttons)."
    elif not (responses % 1).any() and 0 <= responses.min(initial=0) <= responses.max(initial=0) <= len(buttons):
        hint = " If responses are button numbers, pass first_button=0 or 1 (--first-button)."
    _refuse(cells, columns, rows, strays, f"is not one of the buttons ({listed(codes)}). {IF_MISSED}{hint}")
    for name in LOCATED:
        if name in columns:
            answered = rows[~np.isnan(columns[name][rows])]
            columns[name][answered] = buttons[np.searchsorted(codes, _snapped(columns[name][answered], codes))]


def find_scales(
    cells: Cells,
    columns: Columns,
    participants: Mapping[str, Rows],
    given: Sequence[float] | None,
    kind: str,
    notes: list[str],
) -> dict[str, dict[str, Any]]:
    """Each participant's `response_range`, and whether it is `clipped`. No single response has a say in the range."""
    answers = {name: _values(columns, LOCATED, rows) for name, rows in participants.items()}
    highs = shared_limits(answers, pile)
    lows = {name: -end for name, end in shared_limits({name: -own for name, own in answers.items()}, pile).items()}
    if given is not None:
        everyone = np.concatenate(list(answers.values()))
        on_ends = np.isin(everyone, given).sum() > 3 * ((everyone < given[0]) | (everyone > given[1])).sum()
    scales = {}
    for name, rows in participants.items():
        responses, stimuli = answers[name], _values(columns, ("s_a", "s_v"), rows)
        ends = [found[name] for found in (lows, highs) if name in found]
        if len(responses) >= 10:
            others = responses[~np.isin(responses, ends)]
            usual = np.concatenate([stimuli, np.quantile(others, [0.1, 0.9], method="nearest"), given or []])
            far = responses[np.abs(responses - np.median(usual)) > 6 * np.ptp(usual)]
            # Responses lead up to the end of a slider. A code stands apart.
            apart = [end for end in ends if np.abs(np.append(others, given or []) - end).min() > np.ptp(usual) / 2]
            problem = f"lies far from all other responses. {IF_MISSED} If it is real, pass response_range."
            _refuse(cells, columns, rows, np.append(far, apart), problem)
        if given is not None:
            scales[name] = {"response_range": given, "clipped": on_ends}
            continue
        if not np.ptp(stimuli) and len(ends) < 2:
            raise InputError(f"{cells.source} has a single location. Pass response_range=(lowest, highest).")
        low, high = default_range(stimuli, kind)
        if len(ends) == 1:  # The other end mirrors this one, unless responses go further.
            other, outward = low + high - ends[0], (high - low) / 2 * (1 if name in lows else -1)
            while ((responses - other) * outward > 0).sum() > 1 + len(responses) // 300:
                other += outward
            ends = [*ends, other]
        if ends:
            low, high = sorted(ends)
            notes.append(
                f"Responses pile up at an end of their scale, so it is taken for a slider from {low:g} to {high:g}. "
                "To choose, pass response_range= (--response-range)."
            )
        scales[name] = {"response_range": (low, high), "clipped": bool(ends)}
    return scales


def find_buttons(
    cells: Cells,
    columns: Columns,
    participants: Mapping[str, Rows],
    kind: str,
    given: Floats | None,
    first_button: int | None,
    keys: Sequence[str] | None,
    notes: list[str],
) -> dict[str, dict[str, Any]]:
    """Each participant's `buttons`, and a left/right task's range. The responses are set to their buttons."""
    found: dict[str, dict[str, Any]] = {}
    stimuli = (
        columns if first_button is None and kind == "buttons" else {name: columns[name] for name in ("s_a", "s_v")}
    )
    for names, locations in design_groups(stimuli, participants):
        rows = np.concatenate([participants[name] for name in names])
        if given is not None or kind == "left_right":
            buttons = np.array(SIDES) if given is None else given
        elif first_button is None:
            refuse_button_numbers(cells, columns, rows, locations)
            buttons = infer_buttons(cells, columns, rows, locations)
            if not np.array_equal(buttons, locations):
                notes.append(
                    f"The buttons are taken to be {listed(buttons)}, which differs from the stimulus locations. "
                    "If there were others, list them all with buttons=[...] (--buttons)."
                )
        else:
            buttons = locations
            highest = _values(columns, LOCATED, rows).max(initial=first_button) - first_button
            two = len(keys) == 2 if keys else highest == 1 and len(rows) >= 20
            if two and len(locations) > 2 and locations[0] < 0 < locations[-1]:
                buttons = np.array(SIDES)
            # Fewer buttons than locations would put every response in the wrong place.
            elif keys is None and (len(locations) > MANY or (len(rows) >= 100 and highest + 1 < len(locations))):
                raise InputError(
                    f"{cells.source}: the button numbers end at {highest + first_button:g}, but there are "
                    f"{len(locations):,} stimulus locations. Say where the buttons are with buttons=[...] (--buttons)."
                )
        if keys is not None and len(keys) != len(buttons):
            raise InputError(
                f"There are {len(keys)} keys for {len(buttons)} locations ({listed(buttons, 12)}). "
                "Say where the keys point with buttons=[...] (--buttons)."
            )
        press(cells, columns, rows, buttons, first_button)
        task: dict[str, Any] = {"buttons": tuple(buttons.tolist())}
        if kind == "left_right" or are_sides(buttons, locations):
            task |= {"left_right": True, "response_range": default_range(locations, "left_right")}
        found |= dict.fromkeys(names, task)
    return found
