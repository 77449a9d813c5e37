import numpy as np
import pytest
from pymcdm.methods import TOPSIS
from pymcdm.normalizations import vector_normalization

from rescheduler.planner.kernels.topsis import closeness


def scores(rows, weights=(1, 1), benefit=(True, False), among=None):
    columns = np.ascontiguousarray(np.array(rows, np.float32).T)
    among = np.ones(len(rows), bool) if among is None else np.array(among, bool)
    # Whatever an earlier call left behind must not count.
    out, spare = np.full((2, len(rows)), 7, np.float32)
    closeness(columns, np.array(weights, np.float32), np.array(benefit), among, out, spare)
    return out.tolist()


@pytest.mark.filterwarnings("ignore:Alternatives with indices")
@pytest.mark.parametrize("seed", range(40))
def test_closeness_agrees_with_pymcdm(seed):
    rng = np.random.default_rng(seed)
    nodes, criteria = rng.choice([2, 3, 17, 100, 5000]), rng.integers(1, 11)
    lowest = rng.choice([0, -1, -2], criteria)
    rows = (rng.random((nodes, criteria)) * 1.5 + lowest) * 10.0 ** rng.integers(-3, 6, criteria)
    rows = rows.astype(np.float32).astype(float)
    weights, benefit = rng.dirichlet(np.ones(criteria)), rng.random(criteria) < 0.5
    among = rng.random(nodes) < rng.choice([0.3, 1])
    among[:2] = True
    expected = np.zeros(nodes)
    expected[among] = TOPSIS(vector_normalization)(rows[among], weights, np.where(benefit, 1, -1))
    assert scores(rows, weights, benefit, among) == pytest.approx(expected, abs=1e-5)


def test_more_of_a_benefit_and_less_of_a_cost_is_better():
    assert scores([[2, 1], [1, 2]]) == [1, 0]


def test_only_the_ratios_of_the_weights_count():
    rows = [[3, 2], [1, 1], [2, 5]]
    assert scores(rows, (0.2, 0.1)) == pytest.approx(scores(rows, (2000, 1000)))


@pytest.mark.parametrize("idle", [0, -0.0, 4])
def test_a_column_that_is_the_same_everywhere_decides_nothing(idle):
    assert scores([[1, idle], [2, idle], [3, idle]]) == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [1, 2]], [[0, 0], [0, 0]]])
def test_alternatives_that_cannot_be_told_apart_are_all_ideal(rows):
    assert scores(rows) == [1] * len(rows)


def test_with_no_weight_all_are_ideal():
    assert scores([[1, 2], [3, 4]], weights=(0, 0)) == [1, 1]


def test_a_node_that_is_no_alternative_gets_nothing_and_changes_nothing():
    rows = [[1, 1], [3, 2], [2, 5]]
    assert scores([*rows, [1e9, -1e9]], among=[1, 1, 1, 0]) == pytest.approx([*scores(rows), 0])
    assert scores(rows, among=[0, 0, 0]) == [0, 0, 0]
