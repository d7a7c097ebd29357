"""The probed average of factored vectors, against the form that simulates every coefficient of every frame."""

import numpy as np
import pytest

from tests.helpers import COUNTS, make_network_section, run_quietly
from wsnsim.consensus.plan import Plan
from wsnsim.engine.collectives import probed
from wsnsim.engine.kernel import replay_criteria
from wsnsim.protocols.ensemble.algorithms import EnsembleRunner


def run_both(monkeypatch, radio, consensus=None, checkpoints=None):
    """Return the literal and the probed result of one ensemble with these settings, and the number of replays."""
    results, replays = [], []
    replay_frames = probed.replay_frames
    monkeypatch.setattr(probed, "replay_frames", lambda *args: replays.append(args) or replay_frames(*args))
    for min_frames in (10**9, 1):
        monkeypatch.setattr(replay_criteria, "MIN_FRAMES", min_frames)
        network, protocol = make_network_section("complete", 6), {"kind": "ensemble", "objects": 0.6}
        protocol |= {"checkpoints": checkpoints}
        sections = {"data": {"kind": "blobs", "objects": 40}, "radio": radio, "record": {"similarity": True}}
        results.append(run_quietly(network, protocol, consensus=consensus or {}, **sections))
    literal, shortcut = results
    assert [shortcut.summary[key] for key in (*COUNTS, "time_s", "converged")] == [
        literal.summary[key] for key in (*COUNTS, "time_s", "converged")
    ]
    assert shortcut.labels.equals(literal.labels)
    np.testing.assert_array_equal(shortcut.state, literal.state)
    np.testing.assert_allclose(shortcut.similarity, literal.similarity, atol=1e-8, rtol=0)
    return literal, shortcut, len(replays)


@pytest.mark.parametrize("radio", [{"loss": 0.3}, {"loss": 0.2, "burst": 2}])
def test_a_converged_average_is_unchanged(monkeypatch, radio):
    _, shortcut, replay_count = run_both(monkeypatch, radio)
    assert shortcut.summary["converged"]
    assert replay_count >= 1


def test_frames_that_miss_the_tolerance_get_their_literal_values(monkeypatch):
    monkeypatch.setattr(Plan, "_planned_rounds", 30)
    monkeypatch.setattr(Plan, "window_rounds", 5)
    literal, shortcut, replay_count = run_both(monkeypatch, {"loss": 0.3})
    assert shortcut.summary["converged"] is False
    assert shortcut.summary["shortfalls"] == literal.summary["shortfalls"]
    assert replay_count == 2


@pytest.mark.parametrize("consensus", [{}, {"update": "plain", "rounds": 9}])
def test_checkpoints_and_plain_averages_get_their_literal_values(monkeypatch, consensus):
    coefficients, partition = [], EnsembleRunner._partition_combination
    monkeypatch.setattr(
        EnsembleRunner, "_partition_combination", lambda *args: coefficients.append(args[-1]) or partition(*args)
    )
    literal, shortcut, replay_count = run_both(monkeypatch, {"loss": 0.3}, consensus, [1, 4, 10_000])
    assert replay_count
    assert shortcut.summary["shortfalls"] == literal.summary["shortfalls"]
    coefficients.clear()
    assert shortcut.table("scores").equals(literal.table("scores"))
    assert len(coefficients) == 2 * 2 * 6
    np.testing.assert_allclose(coefficients[:12], coefficients[12:], atol=1e-12, rtol=0)
