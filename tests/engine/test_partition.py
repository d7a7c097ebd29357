"""Results are bit-identical for all thread counts, tiles and strides, and no thread deadlocks."""

import re
import time
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import assert_same_run, make_network_section, run_quietly
from wsnsim import jit
from wsnsim.consensus.updates.plain import Plain
from wsnsim.consensus.user_rules import update_rule
from wsnsim.engine.kernel import partition, state
from wsnsim.engine.kernel.rounds import build_round_kernel
from wsnsim.engine.link import ordering
from wsnsim.errors import RunError
from wsnsim.network.graph import Network

SMALL_GEOMETRIC, RING = make_network_section("geometric", 60, radius=0.25), make_network_section("ring", 400)
LARGE_GEOMETRIC = make_network_section("geometric", 900, degree=10, disconnected="largest")
NOISY = {"loss": 0.2, "noise": 0.01}


@pytest.fixture
def force_partition(monkeypatch):
    """Return a function that partitions small networks like large ones, and returns the list of partitions."""
    partitions = []

    def record_partition(*arguments):
        partitions.append(partition.WorkPartition(*arguments))
        return partitions[-1]

    def set_thread_count(thread_count):
        monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
        monkeypatch.setattr(ordering, "_SORT_WINDOW", 8)
        monkeypatch.setattr(ordering, "_MIN_TILE_SIZE", 4)
        monkeypatch.setattr(partition, "_MIN_TILED_WORK", 0)
        monkeypatch.setattr(partition, "_WORK_PER_THREAD", 10)
        monkeypatch.setattr(partition, "_MAX_PACKED_ROUNDS", 43)
        monkeypatch.setattr(state, "WorkPartition", record_partition)
        return partitions

    return set_thread_count


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(9, 300), st.integers(1, 30), st.integers(4, 20), st.integers(0, 99))
def test_links_join_only_adjacent_tiles_even_if_one_way(sensor_count, max_distance, min_tile_size, seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(sensor_count, size=2 * sensor_count)
    target = (source + rng.integers(-max_distance, max_distance + 1, len(source))).clip(0, sensor_count - 1)
    endpoints = rng.permutation(sensor_count)[np.unique([source, target], axis=1)]
    network = Network.from_links(np.arange(sensor_count), *endpoints[:, endpoints[0] != endpoints[1]])
    with patch.multiple(ordering, _SORT_WINDOW=8, _MIN_TILE_SIZE=min_tile_size):
        node_ordering = ordering.SensorOrdering(network)
    assert node_ordering.tile_bounds[[0, -1]].tolist() == [0, -(-sensor_count // 4)]
    assert np.diff(node_ordering.tile_bounds).min() > 0
    tile = np.searchsorted(node_ordering.tile_bounds, node_ordering.positions // 4, "right")
    assert abs(tile[network.source] - tile[network.target]).max() <= 1


@pytest.mark.parametrize("thread_count", [3, 6])
@pytest.mark.parametrize("dimensions", [1, 2, 45])
@pytest.mark.parametrize("radio", [{}, NOISY], ids=str)
def test_results_are_identical_for_any_thread_count(force_partition, radio, dimensions, thread_count):
    def run_scenario():
        return run_quietly(SMALL_GEOMETRIC, radio=radio, data={"dimensions": dimensions}, consensus={"rounds": 30})

    expected, partitions = run_scenario(), force_partition(thread_count)
    assert_same_run(expected, run_scenario(), tolerance=0)
    assert partitions[0].depth == 1
    assert len(partitions[0].assign_threads(30)) >= 3


@pytest.mark.parametrize(("network", "thread_count"), [(LARGE_GEOMETRIC, 1), (LARGE_GEOMETRIC, 3), (RING, 6)])
@pytest.mark.parametrize(
    ("sections", "is_packed"),
    [
        ({}, False),
        ({"radio": NOISY}, True),
        ({"radio": {"loss": 0.2, "burst": 3}, "protocol": {"kind": "maximum"}}, True),
        ({"radio": {"mac": "csma"}}, False),
        ({"failures": [{"sensor": 5, "at_round": 20}]}, True),
    ],
    ids=str,
)
def test_results_are_identical_with_tiles(force_partition, network, thread_count, sections, is_packed):
    def run_scenario():
        rounds = {"rounds": 70, "spread_rounds": 70}
        return run_quietly(network, data={"dimensions": 2}, consensus=rounds, **sections)

    expected, partitions = run_scenario(), force_partition(thread_count)
    assert_same_run(expected, run_scenario(), tolerance=0)
    assert partitions[0].depth > 1
    assert partitions[0].is_packed == is_packed
    assert len(partitions[0].assign_threads(1)) == thread_count


@pytest.mark.parametrize("delayed_thread", range(4))
def test_results_are_identical_with_a_delayed_thread(force_partition, monkeypatch, delayed_thread):
    def run_with_delay(function, task_count, **options):
        def run_delayed(index):
            time.sleep(0.05 * (index == delayed_thread))
            return function(index)

        return run_in_parallel(run_delayed, task_count, **options)

    expected, run_in_parallel = run_quietly(RING, consensus={"rounds": 70}), jit.run_in_parallel
    force_partition(4)
    monkeypatch.setattr(jit, "run_in_parallel", run_with_delay)
    assert_same_run(expected, run_quietly(RING, consensus={"rounds": 70}), tolerance=0)


def test_an_interrupt_before_the_first_thread_starts_cancels_the_others(force_partition, monkeypatch):
    def run_with_interrupt(function, task_count, **options):
        def skip_first_two(index):
            if not index:
                raise KeyboardInterrupt
            return index == 1 or function(index)

        return run_in_parallel(skip_first_two, task_count, **options)

    run_in_parallel = jit.run_in_parallel
    force_partition(3)
    monkeypatch.setattr(jit, "run_in_parallel", run_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_quietly(RING, consensus={"rounds": 30})


@pytest.mark.parametrize("failing_id", [0, 100, 200, 300])
def test_a_rule_that_raises_in_one_thread_cancels_the_others(force_partition, failing_id):
    def update(value, memory, accumulator, outgoing_weight, gain):
        if value > 1 and memory > 5:
            raise ValueError("value out of range")
        return value, memory + 1

    def average_indicator(sensor):
        return (yield from sensor.average(2.0 * (sensor.id == failing_id)))

    update_rule("raising", hear=Plain.rule.hear, update=update)
    force_partition(4)
    with pytest.raises(RunError, match=r"by round \d+: ValueError: value out of range.*test_partition.py:\d+"):
        run_quietly(RING, protocol=average_indicator, consensus={"update": "raising", "rounds": 70})


def test_small_and_large_networks_share_one_compiled_kernel():
    for sensor_count in (10, 40_000):
        run_quietly(make_network_section("ring", sensor_count), consensus={"update": "plain", "rounds": 2})
    assert len(build_round_kernel(Plain.rule, False, False).func.signatures) == 1


def test_every_signature_of_a_kernel_is_vectorized(tmp_path, monkeypatch):
    sums = "out[0], out[1], out[2], out[3] = x[0] + 1, x[1] + 2, x[2] + 3, x[3] + 4"
    (tmp_path / "sums.py").write_text(f"def add(x, out):\n    {sums}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))  # Cached code cannot be inspected.
    add = jit.specialize_kernel(__import__("sums").add, ())
    for dtype in (np.int64, np.float64):
        add(np.zeros(4, dtype), np.zeros(4, dtype))
    assert len(add.signatures) == 2
    assert all(re.search(r"add( nsw)? <\d x ", code) for code in add.inspect_llvm().values())
