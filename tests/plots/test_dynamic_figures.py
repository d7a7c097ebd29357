"""Figures, animation frames and the replay of periodic, moving and restarting runs."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import wsnsim
from tests.helpers import compute_co_membership, run_quietly
from tests.plots.helpers import find_artists
from wsnsim.plots import animation, history
from wsnsim.plots.report.replay import build_replay

RADIUS = 0.5
NETWORK = {"kind": "geometric", "sensors": 12, "radius": RADIUS}
MOVING_NETWORK = NETWORK | {"mobility": {"kind": "random_waypoint", "speed": [0.01, 0.02]}}


@pytest.fixture(scope="module")
def periodic():
    protocol = {"kind": "hk", "epsilon": 0.15, "period_s": 20, "duration_s": 80}
    return run_quietly(MOVING_NETWORK, protocol, failures=[{"sensor": 3, "at_s": 15, "recover_s": 35}])


def test_membership_has_one_color_per_cluster_and_white_for_no_output(periodic):
    ax = periodic.plot("membership").axes[0]
    ids = [int(label.get_text()) for label in ax.get_yticklabels()]
    expected = periodic.periods.pivot(index="id", columns="period", values="cluster").loc[ids].to_numpy().ravel()
    colors = np.asarray(ax.collections[-1].get_array()).reshape(-1, 3)
    assert np.isnan(expected).sum() == 1
    assert np.array_equal((colors == 1).all(axis=1), np.isnan(expected))
    color_indices = np.unique(colors, axis=0, return_inverse=True)[1]
    assert np.array_equal(compute_co_membership(color_indices), compute_co_membership(np.nan_to_num(expected, nan=-9)))


def test_periods_has_a_line_through_the_centroids_of_each_cluster(periodic):
    expected = periodic.periods.pivot_table("output_0", "time_s", "cluster")
    lines = find_artists(periodic.plot("periods"), "centroids")
    assert [line.get_label() for line in lines] == [f"cluster {number}" for number in expected]
    np.testing.assert_allclose(np.transpose([line.get_ydata() for line in lines]), expected)
    assert lines[0].get_xdata().tolist() == [0, 20, 40, 60]


def test_skipped_periods_are_marked():
    result = run_quietly(NETWORK, {"kind": "average", "period_s": 0.01, "duration_s": 0.03})
    (marks,) = find_artists(result.plot("periods"), "missed")
    (path,) = marks.get_paths()
    np.testing.assert_allclose(path.get_extents().intervalx, [0.01, 0.03])


def test_network_and_tracks_end_at_the_final_positions(periodic):
    final = periodic.positions.groupby("id")[["x", "y"]].last().to_numpy()
    (links,) = find_artists(periodic.plot("network"), "links")
    lengths = np.linalg.norm(np.diff(links.get_segments(), axis=1), axis=2).ravel()
    np.testing.assert_allclose(np.sort(lengths), np.sort(pdist(final)[pdist(final) <= RADIUS]))
    (tracks,) = find_artists(periodic.plot("tracks"), "tracks")
    np.testing.assert_allclose(np.array(tracks.get_segments())[:, -1], final)
    np.testing.assert_allclose(np.array(tracks.get_segments())[:, 0], periodic.sensors[["x", "y"]])


@pytest.mark.parametrize("name", ["trajectories", "convergence"])
def test_periodic_gossip_has_no_plot_by_step(periodic, name):
    with pytest.raises(wsnsim.InputError):
        periodic.plot(name)


def test_the_replay_follows_positions_links_and_periods(periodic):
    replay, table = build_replay(periodic), periodic.periods.pivot(index="period", columns="id", values="cluster")
    tracks = periodic.positions.pivot(index="time_s", columns="id", values="x")
    for time_s, points, links, clusters in zip(
        *(replay[key] for key in ("times", "points", "links", "clusters")), strict=True
    ):
        expected_x = [np.interp(time_s, tracks.index, tracks[id_]) for id_ in tracks]
        np.testing.assert_allclose(np.array(points)[:, 0], expected_x, atol=1e-4)
        assert (pdist(points) < RADIUS - 1e-3).sum() <= len(links) / 2 <= (pdist(points) < RADIUS + 1e-3).sum()
        assert clusters == table.loc[time_s // 20].fillna(-2).tolist()


def test_a_restarted_sensor_is_dead_only_during_its_outage(periodic):
    ((sensor_id, start_s, end_s),) = periodic.outages[["id", "start_s", "end_s"]].to_numpy()
    assert (sensor_id, end_s) == (3, 40)
    assert start_s == pytest.approx(15, abs=0.1)
    (line,) = find_artists(periodic.plot("energy"), "alive")
    assert line.get_xydata()[:3].tolist() == [[0, 12], [start_s, 11], [40, 12]]
    states, figure = history.load_playback(periodic), Figure()
    for frame in animation.draw_frames(figure, periodic, states):
        (crosses,) = find_artists(figure, "dead")
        assert len(crosses.get_xdata()) == (start_s <= states.times_s[frame] < 40)


def test_epsilon_circles_have_the_scale_of_the_whole_log(tmp_path):
    rows = np.array([[0, 0, 0, 0], [0, 1, 40, 8], [60, 0, 1, 1], [60, 1, 30, 2]])
    np.savetxt(path := tmp_path / "log.csv", rows, "%d", ",", header="time,id,a,b", comments="")
    data = {"kind": "file", "path": str(path), "columns": ["a", "b"], "replay": True, "scale": "standard"}
    protocol = {"kind": "hk", "epsilon": 0.5, "period_s": 60, "duration_s": 120}
    result = run_quietly({"kind": "grid", "rows": 1, "columns": 2}, protocol, data=data)
    (circles,) = find_artists(result.plot("clusters"), "circles")
    np.testing.assert_allclose(np.ptp(circles.get_segments()[0], axis=0), rows[:, 2:].std(axis=0))
