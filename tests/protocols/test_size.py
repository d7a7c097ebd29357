from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import get_outputs, make_network_section, run_quietly

INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(2**60, 2**60 + 9)
TEXTS = st.text("ab温", min_size=1, max_size=14)


@pytest.mark.parametrize("radio", [{}, {"loss": 0.5}, {"noise": 0.05, "loss": 0.2}], ids=str)
def test_every_sensor_learns_the_size(radio):
    result = run_quietly(make_network_section("geometric", 120, degree=12), "size", radio=radio)
    assert (get_outputs(result) == 120).all()
    assert (result.summary["converged"], result.summary["metrics"]["error"]) == (True, 0)


@settings(max_examples=30)
@given(st.one_of(st.lists(ids, min_size=2, max_size=6, unique=True) for ids in (INTEGERS, TEXTS)))
def test_the_largest_id_is_elected(ids):
    sensors = run_quietly({"kind": "edges", "edges": list(pairwise(ids))}, "size").sensors
    assert list(sensors.query("leader == 1")["id"]) == [max(ids)]
    assert (sensors["output_0"] == len(ids)).all()


def test_too_few_rounds_are_reported():
    result = run_quietly(make_network_section("line", 9), "size", consensus={"rounds": 3})
    assert "9 of the 9 sensors output an incorrect network size" in result.summary["shortfalls"]


def test_one_sensor_counts_itself():
    assert get_outputs(run_quietly(make_network_section("line", 1), "size")).tolist() == [[1]]


@pytest.mark.parametrize("at_round", [1, 4, 30])
def test_a_failed_leader_is_replaced(at_round):
    result = run_quietly(make_network_section("ring", 8), "size", failures=[{"sensor": 7, "at_round": at_round}])
    assert list(result.sensors.query("leader == 1")["id"]) == [6]
    assert list(result.sensors["output_0"][:7]) == [7] * 7


@pytest.mark.parametrize("at_round", range(1, 400, 21))
def test_survivors_agree_on_a_count(at_round):
    result = run_quietly(make_network_section("ring", 8), "size", failures=[{"sensor": 6, "at_round": at_round}])
    counts = set(result.sensors.query("alive")["output_0"])
    rounds_without_failure = run_quietly(make_network_section("ring", 8), "size").summary["rounds"]
    assert counts == {7} or (counts == {8} and at_round > rounds_without_failure)
    assert result.summary["converged"]
