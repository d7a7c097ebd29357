"""The figures of a run plot the stored values, and their files are deterministic and have embedded fonts."""

import dataclasses
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy.spatial import KDTree

import wsnsim
from tests.network.test_measured import COOJA
from tests.plots.helpers import find_artists
from wsnsim import plots
from wsnsim.errors import InputError
from wsnsim.plots import figures, graph_layout, output, spatial, style
from wsnsim.plots.cluster_styles import StyledClusters
from wsnsim.plots.figures import clusters, convergence, network, traffic, trajectories, violations

pytestmark = pytest.mark.filterwarnings("error")

HK = {
    "seed": 1,
    "network": {"kind": "geometric", "sensors": 20, "radius": 0.5},
    "radio": {"loss": 0.1},
    "data": {"kind": "positions"},
    "protocol": {"kind": "hk", "epsilon": 0.25},
}
CENTRALIZED = {"protocol.method": "centralized"}
RING = {"network": {"kind": "ring", "sensors": 6}, "protocol": {"kind": "maximum"}}


@pytest.fixture(scope="module")
def hk_result():
    return wsnsim.run(HK)


@pytest.fixture(scope="module")
def ring_result():
    return wsnsim.run(RING)


def replace_tables(result, summary=None, **tables):
    """Return a copy of `result` with `tables` and the entries of `summary` replaced."""
    sources = {**result.sources, **{name: table.copy for name, table in tables.items()}}
    return dataclasses.replace(result, sources=sources, summary=result.summary | (summary or {}))


def build_figure(module, result):
    with style.applied():
        return module.figure(result)


def sort_rows(array):
    return sorted(np.asarray(array).tolist())


def test_network_shows_sensors_links_centroids_and_circles(hk_result):
    figure, sensors = build_figure(network, hk_result), hk_result.sensors
    for line, (_, members) in zip(find_artists(figure, "sensors"), sensors.groupby("cluster"), strict=True):
        assert sort_rows(line.get_xydata()) == sort_rows(members[["x", "y"]])
    positions = sensors[["x", "y"]].to_numpy()
    pairs = hk_result.links.query("source < target")[["source", "target"]].to_numpy()
    assert sort_rows(find_artists(figure, "links")[0].get_segments()) == sort_rows(positions[pairs])
    centroids = sensors.groupby("cluster")[["output_0", "output_1"]].first().to_numpy()
    assert sort_rows(find_artists(figure, "centroids")[0].get_xydata()) == sort_rows(centroids)
    circles = np.array(find_artists(figure, "circles")[0].get_segments())
    np.testing.assert_allclose(np.linalg.norm(circles - centroids[:, None], axis=2), 0.25)
    assert figure.axes[0].get_aspect() == 1


def test_outliers_have_a_distinct_marker_and_no_centroid(hk_result):
    sensors = hk_result.sensors.assign(cluster=hk_result.sensors["cluster"].replace(0, -1))
    figure = build_figure(network, replace_tables(hk_result, sensors=sensors))
    (outliers,) = (line for line in find_artists(figure, "sensors") if line.get_label() == "outlier")
    assert sort_rows(outliers.get_xydata()) == sort_rows(sensors.query("cluster < 0")[["x", "y"]])
    assert len(find_artists(figure, "centroids")[0].get_xdata()) == sensors["cluster"].nunique() - 1


def test_colors_are_the_outputs_unless_all_agree(ring_result):
    for outputs, column in ((1.0, "input_0"), (np.arange(6.0), "output_0")):
        result = replace_tables(ring_result, sensors=ring_result.sensors.assign(output_0=outputs))
        (markers,) = find_artists(build_figure(network, result), "sensors")
        assert markers.get_array().tolist() == result.sensors[column].tolist()


def test_nearest_clusters_differ_in_color():
    settings = {"network.sensors": 400, "network.radius": 0.2, "protocol.epsilon": 0.04}
    styled_clusters = StyledClusters(wsnsim.run(HK, settings=CENTRALIZED | settings))
    assert len(styled_clusters.unique_labels) > style.STYLE_COUNT
    colors = styled_clusters.style_indices[np.unique(styled_clusters.labels, return_index=True)[1]]
    colors %= len(style.COLOURS)
    nearest = KDTree(styled_clusters.centroids).query(styled_clusters.centroids, 3)[1][:, 1:]
    assert (colors[nearest] != colors[:, None]).all()


@pytest.mark.parametrize("sensor_count", [30, 2000])
def test_a_layout_keeps_linked_sensors_close(sensor_count):
    order = np.random.default_rng(0).permutation(sensor_count)
    pairs = np.column_stack([order, np.roll(order, 1)])
    points = graph_layout.compute_layout(sensor_count, pairs)
    lengths = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    assert lengths.mean() < 0.2 * np.ptp(points)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_clusters_are_plotted_in_the_space_of_the_readings(dimensions):
    data = {"data": {"kind": "uniform", "dimensions": dimensions}}
    result = wsnsim.run(HK | data, settings=CENTRALIZED)
    plotted = np.vstack([line.get_xydata() for line in find_artists(build_figure(clusters, result), "sensors")])
    y_column = "cluster" if dimensions == 1 else "input_1"
    assert sort_rows(plotted) == sort_rows(result.sensors[["input_0", y_column]])


def test_trajectories_are_the_stored_steps_or_states(hk_result, ring_result):
    for result, table, time_column in ((hk_result, hk_result.steps, "step"), (ring_result, ring_result.state, "round")):
        axes = build_figure(trajectories, result).axes
        assert len(axes) == table.filter(like="value_").shape[1]
        for dimension, ax in enumerate(axes):
            plotted = [line for layer in ax.collections for line in layer.get_segments()]
            expected = [sensor_rows[[time_column, f"value_{dimension}"]] for _, sensor_rows in table.groupby("id")]
            assert sort_rows(plotted) == sort_rows(expected)


def test_convergence_shows_disagreement_zeros_and_displacements(hk_result):
    figure, expected = build_figure(convergence, hk_result), hk_result.rounds["disagreement"]
    ax = figure.axes[0]
    assert ax.get_yscale() == "log"
    plotted = find_artists(ax, "disagreement")[0].get_ydata()
    np.testing.assert_array_equal(plotted, expected.where(expected > 0))
    x, y = find_artists(ax, "zeros")[0].get_data()
    assert set(x) <= set(hk_result.rounds["round"][expected == 0])
    ticks = {label.get_text(): label.get_position()[1] for label in ax.get_yticklabels()}
    assert set(y) == {ticks["0"]}
    assert ax.get_ylim()[0] < ticks["0"] < np.nanmin(plotted)
    displacements = hk_result.steps.groupby("id")[["value_0", "value_1"]].diff().pow(2).sum(axis=1) ** 0.5
    max_displacements = displacements.groupby(hk_result.steps["step"]).max()[1:]
    np.testing.assert_allclose(find_artists(figure, "displacements")[0].get_ydata(), max_displacements)


def test_the_envelope_of_many_calls_preserves_the_extremes(ring_result):
    indices = np.arange(50_000)
    sawtooth = (1 + indices / 7) * 0.5 ** (indices % 40)
    rounds = ring_result.rounds.iloc[indices * 0].assign(round=indices, disagreement=sawtooth)
    envelope_ax, detail_ax = build_figure(convergence, replace_tables(ring_result, rounds=rounds)).axes
    high, _, low = find_artists(envelope_ax, "band")[0].get_data()
    assert (low.min(), high.max()) == (sawtooth.min(), sawtooth.max())
    plotted = find_artists(detail_ax, "disagreement")[0].get_ydata()
    assert 80 <= len(plotted) <= 400
    np.testing.assert_array_equal(plotted, sawtooth[: len(plotted)])


@pytest.mark.parametrize("every", [1, 37])
def test_traffic_sums_to_the_summary_totals(every):
    result = wsnsim.run(HK, settings={"record.every": every})
    figure = build_figure(traffic, result)
    for name in ("bytes_sent", "frames_sent", "frames_received", "frames_lost"):
        rates, edges, _ = find_artists(figure, name)[0].get_data()
        assert rates @ np.diff(edges) == pytest.approx(result.summary[name])
    by_phase, by_sensor = figure.axes[2:]
    phases = result.summary["phases"].values()
    assert list(by_phase.containers[0].datavalues) == [totals["bytes_sent"] for totals in phases]
    assert [text.get_text() for text in by_phase.texts] == [f"{totals['frames_sent']:,} frames" for totals in phases]
    for name in ("messages_sent", "messages_received"):
        assert list(find_artists(by_sensor, name)[0].get_ydata()) == list(result.sensors[name])


def test_the_smallest_of_many_phases_are_summed(ring_result):
    phases = {f"p{n}": {"bytes_sent": n, "frames_sent": 2 * n} for n in range(100)}
    sent = build_figure(traffic, replace_tables(ring_result, {"phases": phases})).axes[2].containers[0].datavalues
    assert list(sent) == [*range(93, 100), sum(range(93))]


def test_the_footnote_states_the_sample_size(ring_result, monkeypatch):
    monkeypatch.setattr(spatial, "MAX_SENSORS", 4)
    figure = build_figure(network, ring_result)
    assert len(find_artists(figure, "sensors")[0].get_offsets()) == 4
    assert "4 of 6 sensors" in figure.get_supxlabel()


def test_inapplicable_figures_are_omitted(ring_result, tmp_path):
    network_3d = {"network": {"kind": "geometric", "positions": np.eye(3).tolist(), "radius": 2}}
    paths = plots.draw(wsnsim.run(HK | network_3d, settings=CENTRALIZED | {"protocol.steps": 1}), tmp_path)
    assert [path.stem for path in paths] == ["convergence", "network", "trajectories"]
    assert sorted((tmp_path / "plots").iterdir()) == paths
    assert {path.relative_to(tmp_path).as_posix() for path in paths} < set(plots.list_output_files())
    assert build_figure(trajectories, replace_tables(ring_result, state=ring_result.state[["round", "id"]])) is None


@pytest.mark.parametrize("format", plots.FORMATS)
def test_output_is_independent_of_rc_params_and_date(ring_result, format, monkeypatch):
    def render_at_epoch(epoch):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        with style.applied():
            return output.render(convergence.figure(ring_result), format)

    expected = render_at_epoch("0")
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3}):
        before = matplotlib.rcParams.copy()
        assert render_at_epoch("1000000000") == expected
        assert dict.__eq__(matplotlib.rcParams, before)


def test_pdf_embeds_truetype_and_no_type_3(ring_result, tmp_path):
    for path in plots.draw(ring_result, tmp_path, "pdf"):
        assert b"/FontFile2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()


def test_user_text_is_not_parsed_as_mathtext(tmp_path):
    ids = ["$a^$", "_b", "温度"]
    result = wsnsim.run(RING | {"network": {"kind": "edges", "edges": [ids[:2], ids[1:]]}})
    totals = result.summary["phases"]["maximum"]
    result = replace_tables(result, {"inputs": ["$\\x$ <°C>"], "phases": {"_$平均$\0": totals}})
    texts = {
        text.strip()
        for path in plots.draw(result, tmp_path, "svg")
        for text in ElementTree.parse(path).getroot().itertext()
    }
    assert {*ids, "$\\x$ <°C>", "_$平均$"} <= texts


@pytest.mark.parametrize("protocol", [{"kind": "average"}, HK["protocol"]])
def test_one_sensor(protocol, tmp_path):
    scenario = {"network": {"kind": "line", "sensors": 1}, "protocol": protocol}
    assert {"network", "trajectories"} <= {path.stem for path in plots.draw(wsnsim.run(scenario), tmp_path)}


@pytest.mark.parametrize("values", [[0.0], [5e-324], [np.nan], [1.7e308, -1.7e308, np.inf, -np.inf, np.nan, 1e-320, 0]])
def test_equal_and_diverged_values(ring_result, values):
    result = replace_tables(
        ring_result,
        sensors=ring_result.sensors.assign(input_0=3.0, output_0=np.resize(values, 6)),
        state=ring_result.state.assign(value_0=np.resize(values, len(ring_result.state))),
        rounds=ring_result.rounds.assign(disagreement=np.resize(np.abs(values[::-1]), len(ring_result.rounds))),
    )
    with style.applied():
        built_figures = [module.figure(result) for module in (network, trajectories, convergence)]
        assert all(built_figures) == np.isfinite(values).any()
        for figure in filter(None, built_figures):
            figure.draw_without_rendering()
            assert np.isfinite([ax.get_ylim() for ax in figure.axes]).all()


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fail_write(path, render_at_epoch):
        path.write_text("partial")
        raise OSError("disk full")

    path = tmp_path / "network.svg"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fail_write)
    with pytest.raises(OSError, match="disk full"):
        output.save(style.create_figure(1), path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_an_unknown_format_is_rejected(ring_result, tmp_path):
    with pytest.raises(InputError, match="unknown format 'gif'"):
        plots.draw(ring_result, tmp_path, "gif")


def test_a_new_figure_module_is_discovered(tmp_path, monkeypatch):
    (tmp_path / "drain.py").touch()
    monkeypatch.setattr(figures, "__path__", [*figures.__path__, str(tmp_path)])
    assert "plots/drain.pdf" in plots.list_output_files()


def test_list_output_files_imports_neither_matplotlib_nor_pandas():
    code = "import sys; from wsnsim import plots; plots.list_output_files(); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "pandas"} & set(module_names)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_violations_join_the_centroids_that_are_too_close(hk_result, dimensions):
    protocol = {"kind": "kmeans", "clusters": 6, "epsilon": 0.35, "method": "centralized"}
    result = wsnsim.run(HK | {"protocol": protocol, "data": {"dimensions": dimensions}})
    centroids = result.sensors.groupby("cluster").first().filter(like="output").to_numpy()
    close_pairs = [pair for pair in combinations(centroids, 2) if np.linalg.norm(np.subtract(*pair)) < 0.35]
    plotted = np.array(find_artists(build_figure(violations, result), "violations")[0].get_segments())
    assert sort_rows(plotted[..., :dimensions]) == sort_rows(close_pairs)
    assert build_figure(violations, hk_result) is None


def test_the_next_displacement_distinguishes_a_fixed_point_from_the_step_limit(hk_result):
    def get_next_displacement(result):
        return find_artists(build_figure(convergence, result), "next")[0].get_ydata()[-1]

    lowest_tick = build_figure(convergence, hk_result).axes[-1].get_yticklabels()[-1]
    assert get_next_displacement(hk_result) == lowest_tick.get_position()[1]
    assert lowest_tick.get_text() in {f"≤10⁻{exponent}" for exponent in ("⁸", "⁹", "¹⁰", "¹¹", "¹²", "¹³", "¹⁴", "¹⁵")}
    opinions = hk_result.steps.filter(like="value").to_numpy().reshape(-1, 20, 2)
    second_displacement = np.linalg.norm(opinions[2] - opinions[1], axis=1).max()
    assert get_next_displacement(wsnsim.run(HK, settings={"protocol.steps": 1})) == pytest.approx(second_displacement)


def test_circles_are_in_scaled_units():
    data = {"kind": "blobs", "centers": [[0, 0], [1, 900]], "scale": "range"}
    result = wsnsim.run(HK | {"data": data}, settings=CENTRALIZED)
    outline = find_artists(build_figure(clusters, result), "circles")[0].get_segments()[0]
    ranges = np.ptp(result.sensors[["input_0", "input_1"]].to_numpy(), axis=0)
    np.testing.assert_allclose(np.ptp(outline, axis=0), 2 * 0.25 * ranges)


@pytest.mark.parametrize("protocol", [HK["protocol"], {"kind": "average"}])
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_dead_sensors_and_relays_are_marked(protocol, dimensions):
    result = wsnsim.run(RING | {"protocol": protocol, "data": {"dimensions": dimensions}})
    sensors = result.sensors.assign(x=np.nan, y=np.nan, alive=np.arange(6) > 0)
    sensors.loc[:2, sensors.filter(like="output").columns] = np.nan
    sensors.loc[1:2, sensors.filter(like="input").columns] = np.nan
    if "cluster" in sensors:
        sensors.loc[:2, "cluster"] = -1
    result = replace_tables(result, sensors=sensors)
    lines = find_artists(build_figure(network, result), "sensors")
    counts = {line.get_label(): len(line.get_xdata()) for line in lines if line.get_label() in ("failed", "relay")}
    assert counts == {"failed": 1, "relay": 2}
    with style.applied():
        for figure in filter(None, (module.figure(result) for module in (clusters, convergence))):
            assert np.isfinite([ax.get_xlim() for ax in figure.axes]).all()


def test_cooja_positions_are_labeled_with_position_units(tmp_path):
    (path := tmp_path / "motes.csc").write_text(COOJA)
    result = wsnsim.run(RING | {"network": {"kind": "measured", "path": path}})
    assert build_figure(network, result).axes[0].get_xlabel() == "x (position units)"


def test_one_way_links_are_a_separate_layer(ring_result):
    figure = build_figure(network, replace_tables(ring_result, links=ring_result.links[1:]))
    assert len(find_artists(figure, "one-way links")[0].get_segments()) == 1
    assert len(find_artists(figure, "links")[0].get_segments()) == 5


def test_size_trajectories_conserve_the_token_and_converge():
    (ax,) = build_figure(trajectories, wsnsim.run(RING | {"protocol": "size"})).axes
    fractions = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(fractions.sum(axis=0), 1)
    np.testing.assert_allclose(fractions[:, -1], 1 / 6)


def test_the_directory_may_be_a_string(ring_result, tmp_path):
    paths = plots.draw(ring_result, str(tmp_path))
    assert paths == sorted((tmp_path / "plots").iterdir())
