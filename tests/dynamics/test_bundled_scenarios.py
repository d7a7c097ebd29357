"""The bundled scenarios whose readings or positions change."""

import gzip
import shutil

import numpy as np
import pandas as pd

import wsnsim
from tests.helpers import (
    ROOT,
    compute_co_membership,
    compute_dense_partition,
    get_outputs,
    get_shared_path,
    run_dense_hk,
)

SCENARIOS = ROOT / "scenarios"


def test_each_intel_period_equals_centralized_hk_on_the_readings_of_its_time(tmp_path):
    path = get_shared_path("data/intel/readings.txt")
    shutil.copy(get_shared_path("data/intel/mote_locs.txt"), tmp_path)
    (tmp_path / "data.txt.gz").write_bytes(gzip.compress(path.read_bytes()))
    result = wsnsim.run(shutil.copy(SCENARIOS / "intel-morning.yaml", tmp_path))

    log, start = pd.read_csv(path, sep=" ", header=None), pd.Timestamp("2004-03-06 09:10")
    log["time_s"] = (pd.to_datetime(log[0] + " " + log[1], format="ISO8601") - start).dt.total_seconds()
    log = log.sort_values("time_s", kind="stable")

    def get_latest_readings(time_s):
        return log[log["time_s"] <= time_s].groupby(3)[[4, 5]].last()

    deviation = pd.concat([get_latest_readings(0), log.loc[log["time_s"] > 0, [4, 5]]]).std(ddof=0)
    assert result.periods["time_s"].unique().tolist() == list(range(0, 10_200, 600))
    for time_s, rows in result.periods.groupby("time_s"):
        readings = get_latest_readings(time_s)
        assert rows["id"].tolist() == readings.index.tolist()
        points = (readings / deviation).to_numpy()
        assert np.array_equal(compute_co_membership(rows["cluster"]), compute_dense_partition(points, 0.5))
        np.testing.assert_allclose(rows[["output_0", "output_1"]], run_dense_hk(points, 0.5)[0] * deviation.to_numpy())
    assert result.summary["converged"]


def test_the_robots_end_at_the_centroids_of_their_initial_positions(cli):
    outcome = cli("run", SCENARIOS / "robots.yaml", "--plugin", SCENARIOS / "robots.py", "--no-plots")
    assert outcome.status == 0, outcome.err
    result = wsnsim.load("results/robots")
    expected = run_dense_hk(result.sensors[["x", "y"]].to_numpy(), 0.2)[0]
    assert 1 < len(np.unique(expected.round(6), axis=0)) < 20
    np.testing.assert_allclose(get_outputs(result), expected, atol=1e-8)
    np.testing.assert_allclose(result.positions.groupby("id")[["x", "y"]].last(), expected, atol=1e-8)
