"""Warnings grouped by their kind, whichever numbers and names they hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dynbci.data.trials import SKIPPED

#: A pattern that marks a kind, and its heading. The kinds that can undo a result come first.
KINDS = {
    r"failed for participant": "Fits failed",
    r"^Look at the data": "The data look wrong",
    f"^{SKIPPED}": "Files are left out",
    r"For lack of evidence": "Comparisons leave out models or participants",
    r"strongly predicts RT": "A column predicts RT, but no parameter varies by it",
    r"RT drifts": "RT drifts over the experiment",
    r"starts disagree": "The search may have missed the best fit",
    r"knife edge": "The best fit is on a knife edge",
    r"finer solve": "The numerical error is large",
    r"in effect the static model": "A dynamic fit is static in effect",
    r"grid's edge": "The grid was widened",
    r"cells were refined": "The grid was refined",
    r"data do not determine": "The data leave parameters open",
    r"at its (lower|upper) bound": "Parameters are at a bound",
    r"was not tested": "Fits could not be tested",
    r"was not drawn|show no predictions": "Figures are missing",
}


class Note(NamedTuple):
    """A warning of the study as a whole has no `participant` and no `model`."""

    text: str
    participant: str | None = None
    model: str = ""


@dataclass
class Kind:
    heading: str
    notes: list[Note] = field(default_factory=list)

    @property
    def participants(self) -> list[str]:
        return list(dict.fromkeys(note.participant for note in self.notes if note.participant is not None))


def by_kind(notes: Iterable[Note]) -> list[Kind]:
    """Warnings of no known kind come first. They belong together if they differ only in numbers and quoted names."""
    known, others = {pattern: Kind(heading) for pattern, heading in KINDS.items()}, dict[str, Kind]()
    for note in dict.fromkeys(notes):
        kind = next((kind for pattern, kind in known.items() if re.search(pattern, note.text)), None)
        masked = re.sub(r"'[^']*'|\[[^]]*]|[-+]?\d[\d.,]*(e[-+]?\d+)?", "…", note.text)
        (kind or others.setdefault(masked, Kind(re.split(r"(?<=[a-z)…])[.:] ", masked)[0]))).notes.append(note)
    return [kind for kind in (*others.values(), *known.values()) if kind.notes]
