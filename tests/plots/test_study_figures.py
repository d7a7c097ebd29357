"""Plots of metrics, logs and protocols without rounds, and the animation."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from pandas import DataFrame
from PIL import Image

import wsnsim
from tests.plots.helpers import find_artists
from tests.plots.test_figures import replace_tables
from wsnsim import plots
from wsnsim.plots import animation, history
from wsnsim.plots.report.replay import build_replay

LINE = {"network": {"kind": "line", "sensors": 4}}


def compute_metrics(snapshot):
    return {"decay": 0.1**snapshot.round, "signed": 2 - snapshot.round, "constant": 1}


@wsnsim.protocol("plotted_counter", metrics=compute_metrics)
def count_rounds(sensor):
    for index in range(5):
        yield from sensor.exchange(0.0)
        sensor.report(sensor.id * 2.0**index)
        sensor.log(product=sensor.id * index)
    return 7


@wsnsim.protocol("plotted_relay")
def relay_hop_count(sensor):
    yield from sensor.sleep(sensor.id)
    sensor.report(sensor.id)
    for _ in range(4):
        yield from sensor.send(sensor.id)
    return {"reached": 1, "hops": sensor.id}


@pytest.fixture(scope="module")
def counter():
    return wsnsim.run(LINE | {"protocol": "plotted_counter"})


@pytest.fixture(scope="module")
def relay():
    return wsnsim.run(LINE | {"protocol": "plotted_relay"})


def get_data(parent, gid):
    return np.array(find_artists(parent, gid)[0].get_data()).tolist()


def test_each_varying_metric_has_a_panel(counter):
    decay, signed = counter.plot("metrics").axes
    assert [(ax.get_ylabel(), ax.get_yscale()) for ax in (decay, signed)] == [("decay", "log"), ("signed", "linear")]
    np.testing.assert_allclose(get_data(decay, "metric"), [range(6), 0.1 ** np.arange(6)])
    by_bytes = counter.plot("metrics", x="bytes_sent", y="signed")
    assert get_data(by_bytes, "metric") == [counter.rounds["bytes_sent"].tolist(), [2, 1, 0, -1, -2, -3]]


def test_a_second_curve_keeps_the_first_visible(counter):
    ax = Figure().subplots()
    counter.plot("metrics", ax, y="decay", label="first")
    shifted = counter.rounds.assign(decay=[1e3, 1, 1e-9, 0, 0, 0])
    replace_tables(counter, rounds=shifted).plot("metrics", ax, y="decay", label="second")
    first, second = find_artists(ax, "metric")
    np.testing.assert_allclose(first.get_ydata(), 0.1 ** np.arange(6))
    assert ax.get_ylim()[0] < second.get_ydata()[-1] < 1e-9 < 1e3 < ax.get_ylim()[1]
    assert first.get_color() != second.get_color()
    assert [text.get_text() for text in ax.get_legend().texts] == ["first", "second"]


def test_rounds_without_a_stored_state_leave_no_gaps(counter):
    rounds = counter.rounds.assign(decay=[4, np.nan, 2, np.nan, 1, np.nan])
    result = replace_tables(counter, rounds=rounds, state=counter.state.query("round % 2 == 0"))
    assert get_data(result.plot("metrics", y="decay"), "metric") == [[0, 2, 4], [4, 2, 1]]


def test_logs_show_the_mean_and_range_of_each_round(counter):
    figure = counter.plot("logs")
    for gid, factor in (("min", 0), ("mean", 1.5), ("max", 3)):
        assert get_data(figure, gid) == [[1, 2, 3, 4, 5], [factor * index for index in range(5)]]


def test_a_protocol_without_rounds_is_plotted_against_time(relay):
    for name in ("convergence", "trajectories", "traffic"):
        assert relay.plot(name).axes[0].get_xlabel() == "time (s)"
    rates, edges, _ = find_artists(relay.plot("traffic"), "bytes_sent")[0].get_data()
    assert rates @ np.diff(edges) == pytest.approx(relay.summary["bytes_sent"])
    replay = build_replay(relay)
    assert (replay["timeUnit"], replay["times"]) == ("time", [0, 1, 2, 3])


def test_spreading_states_give_a_falling_curve_and_divergence_a_rising_one(relay, counter):
    assert get_data(relay.plot("convergence"), "unsettled") == [[0, 0, 1, 2, 3], [4, 3, 2, 1, 0]]
    assert get_data(counter.plot("convergence"), "disagreement")[1][1:] == [3, 6, 12, 24, 48]


def test_a_plugin_network_is_colored_by_output_and_never_by_reading(relay, counter):
    assert find_artists(relay.plot("network"), "sensors")[0].get_array().tolist() == [0, 1, 2, 3]
    assert find_artists(counter.plot("network"), "sensors")[0].get_label() == "output = 7"
    (markers,) = find_artists(counter.plot("network", color="energy_j"), "sensors")
    assert markers.get_array().tolist() == counter.sensors["energy_j"].tolist()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("metrics", {"x": "bytes"}, "unknown x 'bytes'"),
        ("metrics", {"y": "dekay"}, "unknown y 'dekay'.*decay"),
        ("metrics", {"y": "signed", "yscale": "log"}, "negative values"),
        ("metrics", {"yscale": "ln"}, "'linear' or 'log'"),
        ("logs", {"y": 3}, "unknown y '3'"),
        ("network", {"color": "energy"}, "unknown color 'energy'"),
    ],
)
def test_bad_options_are_rejected(counter, name, options, message):
    with pytest.raises(wsnsim.InputError, match=message):
        counter.plot(name, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[np.nan], [0.0], [1.7e308, 1.7e308, np.inf, np.nan, 1e-320, 0, -1.7e308]])
def test_extreme_metrics_and_logs(counter, values):
    rounds, logs = counter.rounds.assign(decay=np.resize(values, 6)), counter.logs.assign(value=np.resize(values, 20))
    result = replace_tables(counter, rounds=rounds, logs=logs)
    for figure in (result.plot("metrics", y="decay"), result.plot("logs")):
        assert np.isfinite(figure.axes[0].get_ylim()).all()


def test_animation_frames_show_the_states_at_the_current_positions(relay):
    rows = [(time_s, index, index, time_s) for time_s in (0.0, 2.0, 8.0) for index in range(4)]
    result, figure = replace_tables(relay, positions=DataFrame(rows, columns=["time_s", "id", "x", "y"])), Figure()
    for frame in animation.draw_frames(figure, result, history.load_history(result)):
        (markers,) = find_artists(figure, "sensors")
        assert markers.get_array().tolist() == list(range(frame + 1))
        assert markers.get_offsets().tolist() == [[index, frame] for index in range(frame + 1)]
    assert frame == 3


def test_animate_writes_a_gif_with_a_frame_per_round(cli):
    wsnsim.run(LINE | {"protocol": "plotted_counter"}, "out", plots=False)
    outcome = cli("plot", "out", "--animate", "--format", "svg")
    assert outcome.status == 0, outcome.err
    with Image.open("out/plots/animation.gif") as gif:
        assert (gif.format, gif.n_frames) == ("GIF", 6)
    assert plots.ANIMATION_PATH in plots.list_output_files()


def test_a_run_without_states_cannot_be_animated(counter, tmp_path):
    with pytest.raises(wsnsim.InputError, match="nothing to animate"):
        plots.write_animation(replace_tables(counter, state=counter.state.assign(value_0=np.nan)), tmp_path)
    assert not list(tmp_path.iterdir())


def test_rounding_noise_is_not_split_into_calls(counter):
    indices = np.arange(1000)
    disagreement = 0.5**indices + 1e-13 * (1 + 9 * (indices % 2))
    rounds = counter.rounds.iloc[0 * indices].assign(round=indices, disagreement=disagreement)
    assert len(replace_tables(counter, rounds=rounds).plot("convergence").axes) == 1


def test_the_last_step_of_hk_flattens_neither_displacements_nor_error():
    network = {"kind": "geometric", "sensors": 20, "radius": 0.5}
    result = wsnsim.run({"network": network, "data": "positions", "protocol": {"kind": "hk", "epsilon": 0.25}})
    assert result.summary["metrics"]["ari_centralized"] == 1
    for name in ("convergence", "metrics"):
        low, high = result.plot(name).axes[-1].get_ylim()
        assert high / low < 1e6
