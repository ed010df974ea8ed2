"""The solver against the simulator, on random combinations of all options."""

import numpy as np
import pytest
from random_models import compare, draw_case

from dynbci.engines import axis


@pytest.mark.parametrize("seed", range(20))
def test_a_random_combination_agrees_with_the_simulator(seed):
    assert compare(draw_case(seed), 20_000, seed).p_value > 1e-4


def test_the_comparison_notices_stimuli_that_are_one_node_off(monkeypatch):
    nodes = axis.Axis.nodes

    def shifted(*arguments):
        found = nodes(*arguments)
        return found._replace(weights=np.roll(found.weights, 1, axis=-1))

    monkeypatch.setattr(axis.Axis, "nodes", shifted)
    assert sum(compare(draw_case(seed), 20_000, seed).p_value < 1e-4 for seed in range(6)) >= 3
