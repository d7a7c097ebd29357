"""Directories stored by a released version load in every later one.

`tests/formats/N` holds directories of `format_version` N. They are never written again: a new version of the format
gets its own directories, and a migration for these.
"""

from pathlib import Path

import numpy as np
import pytest

import wsnsim

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
VERSIONS = sorted(int(path.name) for path in FORMATS_DIRECTORY.iterdir() if path.is_dir())


@pytest.fixture(params=VERSIONS)
def load_stored(request):
    return lambda name: wsnsim.load(FORMATS_DIRECTORY / str(request.param) / name)


def test_stored_run_loads(load_stored):
    result = load_stored("hk")
    assert list(result.sensors["id"]) == ["007", "=7", "NA"]
    assert list(result.sensors["cluster"]) == [0, 0, 1]
    np.testing.assert_allclose(result.steps["value_0"], [0, 1, 9, 0.5, 0.5, 9], atol=1e-7)
    assert list(result.state["value_0"][:3]) == [0, 1, 9]
    assert result.rounds["bytes_sent"].iloc[-1] == result.summary["bytes_sent"] > 0
    assert len(result.links) == result.summary["links"] == 4


def test_stored_ensemble_loads(load_stored):
    result = load_stored("ensemble")
    np.testing.assert_allclose(result.similarity[0], np.kron(np.eye(2), np.ones((2, 2))))
    assert list(result.local_labels["1"].isna()) == [False, True, True, False]
    assert list(result.labels["1"]) == [0, 0, 1, 1]


def test_stored_sweep_loads(load_stored):
    sweep = load_stored("sweep")
    assert list(sweep.runs["radio.loss"]) == [0, 0, 0.3, 0.3]
    np.testing.assert_allclose(sweep.points["output_0_mean"], 2)
    assert wsnsim.run(sweep.scenario(3)).summary["converged"]
