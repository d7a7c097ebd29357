"""A sweep's curves: their values, their storage and their plot."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import wsnsim
from tests.helpers import ROOT
from tests.plots.helpers import find_artists
from wsnsim.experiments.curves import select_curve_rows
from wsnsim.results.decimated_series import LogarithmicSeries
from wsnsim.results.sweep import format_significant

pytestmark = [pytest.mark.usefixtures("executed_jobs"), pytest.mark.filterwarnings("ignore::UserWarning")]
RING = {"kind": "ring", "sensors": 8}
AVERAGE = {"network": RING, "protocol": "average"}
PLUGIN = """\
import math
import wsnsim

call_count = 0

def compute_metrics(snapshot):
    global call_count
    call_count = call_count + 1 if snapshot.round else 1
    return {"deviation": abs(snapshot.states - snapshot.readings.mean()).max(), "call_count": call_count}

@wsnsim.protocol("smooth", metrics=compute_metrics)
def smooth(sensor, round_count: int = 300, gain: float = 0.05):
    x = float(sensor.reading[0])
    for _ in range(round_count):
        received = yield from sensor.exchange(x)
        x += gain * sum(value - x for value in received.values())
        sensor.report(x)
    return x

@wsnsim.protocol("decay", metrics=lambda snapshot: {"error": snapshot.states[0, 0]})
def decay(sensor, overflow_round: int = 0):
    x = 1.0
    sensor.report(x)
    for round_index in range(1, 10 + int(20 * sensor.reading[0])):
        yield from sensor.exchange(x)
        x *= math.inf if round_index == overflow_round else 0.2 + 0.2 * float(sensor.reading[0])
        sensor.report(x)
"""


@pytest.fixture
def run_sweep(cli):
    Path("study.py").write_text(PLUGIN)

    def run(protocol, out=None, **options):
        scenario = {"network": RING, "protocol": protocol}
        return wsnsim.sweep(scenario, out, plugins="study.py", plots=False, **options)

    return run


def test_curve_equals_the_matrix_power_on_both_engines(run_sweep):
    sweep = run_sweep("smooth", vary={"engine": ["auto", "events"]})
    x = wsnsim.run(sweep.scenario(0)).sensors["input_0"].to_numpy()
    identity = np.eye(8)
    matrix = 0.9 * identity + 0.05 * (np.roll(identity, 1, 0) + np.roll(identity, -1, 0))
    expected = [abs(np.linalg.matrix_power(matrix, t) @ x - x.mean()).max() for t in sweep.curves["round"]]
    np.testing.assert_allclose(sweep.curves["deviation"], expected, rtol=0, atol=1e-12)
    assert sweep.curves.groupby("row")["round"].agg(["min", "max"]).to_numpy().tolist() == [[0, 300]] * 2
    keys = ["row", "engine", "replicate", "round", "time_s", "bytes_sent", "energy_j", "disagreement"]
    assert list(sweep.curves) == [*keys, "deviation", "call_count"]


@pytest.mark.parametrize(("every", "call_count"), [(None, 301), (100, 4)])
def test_stateful_metric_equals_that_of_a_single_run(run_sweep, every, call_count):
    sweep = run_sweep("smooth", settings={"record.every": every})
    assert sweep.runs["call_count"][0] == wsnsim.run(sweep.scenario(0)).summary["metrics"]["call_count"] == call_count


def test_built_in_curve_is_a_subset_of_the_single_run():
    sweep = wsnsim.sweep(AVERAGE | {"consensus": {"rounds": 5000}, "radio": {"loss": 0.2}})
    curve = sweep.curves.drop(columns=["row", "replicate"])
    rounds = wsnsim.run(sweep.scenario(0)).rounds
    assert 150 < len(curve) <= 200
    assert curve["error"].notna().all()
    pd.testing.assert_frame_equal(curve, rounds.iloc[curve["round"]][list(curve)].reset_index(drop=True))


@pytest.mark.parametrize("last_round", [200, 201, 1000, 10**6])
def test_rows_suit_linear_and_logarithmic_axes(last_round):
    recorded = np.arange(last_round + 1)
    recorded = np.union1d(recorded[LogarithmicSeries(None, 10**6).select_indices(recorded)], last_round)
    rounds = recorded[select_curve_rows(recorded, np.zeros(len(recorded)))]
    assert len(rounds) <= 200
    assert (rounds[:6].tolist(), rounds[-1]) == ([0, 1, 2, 3, 4, 5], last_round)
    assert np.diff(rounds).max() <= 0.025 * last_round
    assert (np.diff(rounds) <= np.maximum(1, 0.3 * rounds[1:])).all()


def test_logarithmic_series_stays_within_its_limit():
    series = LogarithmicSeries(None, 400)
    for index in range(3000):
        series.add_records(np.array([index]), np.full((1, 10), index))
    indices, records = series.collect_records()
    assert 20 < len(indices) <= 42
    assert (indices[0], indices[-1]) == (0, 2999)
    np.testing.assert_array_equal(records[:, 0], indices)


def test_curves_resume_and_outlive_their_directory(run_sweep, executed_jobs):
    vary = {"protocol.kind": ["decay", "average"]}
    run_sweep("decay", "o", vary=vary, replicates=1)
    resumed, loaded = run_sweep("decay", "o", vary=vary, replicates=2), wsnsim.load("o")
    assert len(executed_jobs) == 4
    stored = pd.read_parquet("o/curves.parquet")
    Path("o/curves.parquet").write_bytes(b"damaged")
    with pytest.raises(wsnsim.InputError, match=r"curves\.parquet: missing or damaged"):
        wsnsim.load("o")
    shutil.rmtree("o")
    for sweep in (resumed, pickle.loads(pickle.dumps(loaded)), run_sweep("decay", vary=vary, replicates=2)):
        pd.testing.assert_frame_equal(sweep.curves, stored)


def test_sweep_of_failed_runs_has_empty_curves(cli):
    scenario = {"network": {"kind": "geometric", "sensors": 8, "radius": 0.001}, "protocol": "average"}
    sweep = wsnsim.sweep(scenario, "o", vary={"radio.loss": [0, 0.1]})
    assert (sweep.failed, len(wsnsim.load("o").curves)) == (2, 0)


@pytest.mark.parametrize(("yscale", "transform"), [(None, np.log), ("linear", np.asarray)])
def test_band_is_the_t_interval_of_all_runs_of_unequal_length(run_sweep, yscale, transform):
    sweep = run_sweep("decay", replicates=6)
    (ax,) = sweep.plot("curves", x="round", yscale=yscale).axes
    table = sweep.curves.pivot(index="round", columns="row", values="error")
    assert table.iloc[-1].isna().any()
    samples = transform(table.ffill().to_numpy())
    np.testing.assert_allclose(transform(find_artists(ax, "means")[0].get_ydata()), samples.mean(axis=1), atol=1e-12)
    vertices = find_artists(ax, "band")[0].get_paths()[0].vertices
    expected = stats.t.interval(0.95, 5, samples[5].mean(), stats.sem(samples[5]))
    np.testing.assert_allclose(transform(np.unique(vertices[vertices[:, 0] == 5, 1])), expected)


def test_line_stops_where_a_run_overflows(run_sweep):
    figure = run_sweep({"kind": "decay", "overflow_round": 6}, replicates=2).plot("curves", x="round")
    x, y = find_artists(figure.axes[0], "means")[0].get_data()
    assert x[np.isfinite(y)].max() == 5
    assert "last finite value" in figure.get_supxlabel().replace("\n", " ")


def test_every_plot_draws_into_given_axes():
    sweep = wsnsim.sweep(AVERAGE, vary={"network.kind": ["ring", "star"], "radio.loss": [0, 0.2]})
    for name in ("curves", "cost", "rounds", "rounds-map"):
        ax = (figure := Figure()).add_subplot()
        assert sweep.plot(name, ax=ax, title="Title", ylabel="Label") is figure
        assert (ax.has_data(), ax.get_title(), ax.get_ylabel()) == (True, "Title", "Label")
    lines = find_artists(sweep.plot("curves", by="network.kind").axes[0], "means")
    assert [line.get_linestyle() for line in lines] == ["-", "--", "-", "--"]
    assert lines[0].get_color() == lines[1].get_color() != lines[2].get_color()
    assert len(find_artists(sweep.plot("curves", where={"radio.loss": 0.2}).axes[0], "means")) == 2
    for options in ({"x": "error"}, {"y": "eror"}, {"by": "seed"}, {"where": {"radio.loss": 1}}, {"yscale": "ln"}):
        with pytest.raises(wsnsim.InputError, match="plot 'curves'"):
            sweep.plot("curves", **options)


def test_command_chooses_the_axes_and_constant_metrics_get_no_file(cli):
    wsnsim.sweep(AVERAGE | {"consensus": {"rounds": 20}}, "o", vary={"radio.loss": [0, 0.2]}, plots=False)
    assert cli("plot", "o", "--x", "energy_j", "--y", "disagreement", "--format", "svg").status == 0
    assert all(label in Path("o/plots/curves.svg").read_text() for label in ("energy (J)", "disagreement"))
    assert "unknown y 'eror'" in cli("plot", "o", "--y", "eror").err
    assert cli("plot", "o").status == 0
    stems = {path.stem for path in Path("o/plots").glob("*.png")}
    assert {"curves", "error"} <= stems
    assert "rounds" not in stems


def test_format_1_plots_without_curves(cli):
    shutil.copytree(ROOT / "tests/formats/1/sweep", "old")
    assert wsnsim.load("old").curves is None
    assert cli("plot", "old", "--format", "svg").status == 0
    assert "need a sweep with curves.parquet" in cli("plot", "old", "--x", "round").err


def test_heat_map_labels_do_not_overlap():
    vary = {"network.kind": ["ring", "complete"], "radio.loss": [0.0125 * index for index in range(6)]}
    figure = wsnsim.sweep(AVERAGE, vary=vary).plot("error-map")
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_visible()]
    assert len(boxes) == 12
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("text", ["0.9995", "0.999996", "1.0002", "1"])
def test_a_value_near_one_is_not_rounded_to_it(text):
    assert format_significant(float(text), 3) == text
