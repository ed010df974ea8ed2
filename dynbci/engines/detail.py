"""Where a lattice needs more nodes than usual.

A boundary's ramp is accurate while its margin is smooth over a cell and no other boundary runs beside it. Some noise
levels break that, mostly along the reported modality's axis. Each factor is continuous in the parameters, so the
likelihood is too. The first sample's do not depend on the rule, so the static model stays nested exactly.
"""

import math

from dynbci.observers.process import Process

LONE = 3.0  # with one axis no slanting boundary averages the error out, and nodes cost next to nothing
UNEQUAL = 4.0  # the ratio of noise levels from which fusion is a narrow ridge across the noisier axis
BROAD = 1 / 6  # the SD of a mean, as a share of the grid, from which one cell holds several borders between buttons


def details(process: Process, sigmas: list[float]) -> list[tuple[float, ...]]:
    """For the reported modality and then the other, the factor on the resolution at each sample."""
    space, (reported, *others) = process.world.space, sigmas
    span, cell = space.grid.high - space.grid.low, space.cell_width
    unequal = _up_to(2, reported / others[0] / UNEQUAL) if others else 1.0
    rule = process.rule
    # A change rule's cost grows with the square of each axis's nodes.
    most_later = 3 if rule and rule.kind == "threshold" else 2
    # A rule's thin bands matter where they cross borders between buttons, and so where the other cue sways the answer.
    asked = 1 + (rule.detail - 1) * min(4 * (reported / max(sigmas)) ** 4, 1) if rule else 1
    rows, columns = [], []
    for sample, count in enumerate(process.counts[1:]):
        least, most = (asked, most_later) if sample else (1, 3)
        spreads = [sigma / math.sqrt(count) for sigma in sigmas]
        breadth = spreads[0] / span
        crowded = _up_to(most, breadth / BROAD) * (1 if others else LONE)
        # A posterior narrower than a cell hops from cell to cell, which is abrupt on the scale of its own width.
        rows.append(max(least, unequal, crowded, _up_to(4, cell / spreads[0])))
        # A reported cue that is broader than the grid leaves the answer to the other.
        columns.append(max(least, _up_to(unequal, breadth), _up_to(2, cell / spreads[-1])))
    return [tuple(rows), tuple(columns)][: len(sigmas)]


def _up_to(most: float, factor: float) -> float:
    return min(max(factor, 1.0), most)
