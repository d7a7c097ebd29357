"""Object sources, their allocation to sensors, and local clustering."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA

import wsnsim
from tests.helpers import compute_co_membership, get_shared_path, make_network_section, run_quietly
from tests.protocols.ensemble_helpers import BLOBS, PAPER_LABELS, get_labels, run_on_data, run_on_labels
from wsnsim.readers.formats.arff import read_arff

POINTS = pd.DataFrame({"a": [0, 1, 9, 10.0], "b": [0, 9, 1, 10.0], "class": list("xxyy")})
HEADER = "% made up\n@relation r\n@attribute a numeric\n@attribute b real\n"
HEADER += "@attribute class {x,y}\n@data\n"
DENSE = HEADER + "0,0,x\n1,9,x\n9,1,y\n10,10,y\n"
SPARSE = HEADER + "{}\n{0 1,1 9}\n{0 9,1 1,2 y}\n{0 10,1 10,2 y}\n"
WRITERS = {
    "p.csv": lambda path: POINTS.to_csv(path, index=False),
    "p.parquet": POINTS.to_parquet,
    "dense.arff": lambda path: path.write_text(DENSE),
    "sparse.ARFF": lambda path: path.write_bytes(SPARSE.replace("\n", "\r\n").encode("utf-8-sig")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_views_and_truth(tmp_path, name):
    WRITERS[name](tmp_path / name)
    views = {"second": {"columns": "b", "sensors": 1}, "first": "a"}
    result = run_on_data({"views": views}, {"kind": "file", "path": tmp_path / name})
    by_a, by_b = [0, 0, 1, 1], [0, 1, 0, 1]
    assert get_labels(result, "local_labels").tolist() == [by_a, by_b, by_a, by_a]
    assert list(result.sensors["view"]) == ["first", "second", "first", "first"]
    assert list(result.table("objects")["truth"]) == list("xxyy")
    assert result.summary["metrics"]["nmi"] == 1


def test_true_labels_are_read_from_a_second_file(tmp_path):
    np.save(tmp_path / "p.npy", POINTS[["a"]])
    (tmp_path / "truth.txt").write_text("5\n5\n2\n2\n")
    data = {"kind": "file", "path": tmp_path / "p.npy", "truth_file": tmp_path / "truth.txt"}
    result = run_on_data({}, data)
    assert result.summary["metrics"]["nmi"] == 1
    assert len(result.provenance["inputs"]) == 2


def test_a_nominal_attribute_is_one_hot_encoded(tmp_path):
    values, names, truth = read_arff(tmp_path, DENSE, ["class", 1], None)
    assert names == ("class=x", "class=y", "a")
    assert values.tolist() == [[1, 0, 0], [1, 0, 1], [0, 1, 9], [0, 1, 10]]
    assert truth is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DENSE.replace("9,1,y", "9,?,y"), r"p.arff:9: b has no finite value"),
        (DENSE.replace("9,1,y", "9,1,z"), r"p.arff: .*z.* line 9"),
        (DENSE.replace("9,1,y", "9,1"), r"p.arff: .*line 9"),
        (SPARSE.replace("{0 9,", "{7 9,"), r"p.arff: .*line 9"),
        (HEADER, "no rows"),
        ("a,b\n1,2\n", "not valid ARFF"),
    ],
)
def test_an_invalid_arff_file_is_rejected_with_its_line(tmp_path, text, message):
    (tmp_path / "p.arff").write_text(text)
    with pytest.raises(wsnsim.InputError, match=message):
        run_on_data({}, {"kind": "file", "path": tmp_path / "p.arff"})


def test_corel_has_its_published_counts():
    path = get_shared_path("data/corel5k/Corel5k-sparse.arff")
    values, names, _ = read_arff(path, path.read_text(), None, None)
    assert values.shape == (5000, 873)
    assert (values[:, :499].sum(), values[:, 499:].sum()) == (41351, 17610)
    assert values[:, [names.index("water")]].sum() == 1120


def test_sensors_sample_objects_independently():
    result = run_on_data({"objects": 0.3, "features": 0.5})
    seen = get_labels(result, "local_labels") >= 0
    assert seen.sum(axis=1).tolist() == list(result.sensors["objects"]) == [27] * 4
    assert list(result.sensors["features"]) == [3] * 4
    assert len(np.unique(seen, axis=0)) == 4


def test_model_cluster_count_and_pca_are_per_sensor(tmp_path):
    points = np.random.default_rng(0).normal(size=(40, 4)) * [4, 3, 2, 1]
    np.save(tmp_path / "p.npy", points)
    models = [{"kind": "agglomerative", "linkage": kind} for kind in ("complete", "average")]
    protocol = {
        "clusterer": models,
        "local_clusters": [2, 3, 5],
        "pca": [1, 2, 3, 9],
        "clusters": 2,
    }
    result = run_on_data(protocol, {"kind": "file", "path": tmp_path / "p.npy"})
    for index, labels in enumerate(get_labels(result, "local_labels")):
        model = AgglomerativeClustering([2, 3, 5, 2][index], linkage=models[index % 2]["linkage"])
        expected = model.fit_predict(PCA(index + 1).fit_transform(points))
        assert (compute_co_membership(labels) == compute_co_membership(expected)).all()


@pytest.mark.parametrize(
    "clusterer",
    [
        "KMeans",
        "mini_batch_kmeans",
        "gaussian_mixture",
        {"kind": "spectral", "gamma": 5},
        {"kind": "dbscan", "eps": 0.5},
        {"kind": "AgglomerativeClustering", "distance_threshold": 2},
    ],
)
def test_every_model_finds_separated_clusters(clusterer):
    assert run_on_data({"clusterer": clusterer}).summary["metrics"]["nmi_local"] == 1


@pytest.mark.parametrize("options", [{}, {"algorithm": 3}, {"confidence": "silhouette"}])
def test_objects_classified_as_noise_have_no_label(options):
    result = run_on_data({"clusterer": {"kind": "dbscan", "eps": 1e-9}, **options})
    assert (get_labels(result) == -1).all()


def test_the_all_features_reference_uses_columns_outside_the_views():
    protocol = {"views": {"blank": "4..6"}, "compare_all_features": True}
    metrics = run_on_data(protocol).summary["metrics"]
    assert metrics["nmi_centralized"] < 0.2
    assert metrics["nmi_all_features"] == 1


def test_scaling_prevents_a_wide_feature_from_dominating(tmp_path):
    truth = np.arange(60) % 2
    table = {"a": truth, "b": truth, "wide": np.linspace(0, 1000, 60), "label": truth}
    pd.DataFrame(table).to_csv(tmp_path / "p.csv", index=False)
    data = {"kind": "file", "path": tmp_path / "p.csv"}
    assert run_on_data({}, data).summary["metrics"]["nmi"] < 0.1
    assert run_on_data({}, data | {"scale": "standard"}).summary["metrics"]["nmi"] == 1


def test_measurement_noise_is_independent_per_sensor():
    labels = get_labels(run_on_data({}, BLOBS | {"noise": 1}), "local_labels")
    assert len(np.unique(labels, axis=0)) == 4


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ({"clusterer": "kmaens"}, "did you mean 'KMeans'"),
        ({"clusterer": {"kind": "dbscan", "epss": 1}}, "did you mean 'eps'"),
        ({"clusterer": {"kind": "dbscan", "eps": -1}}, "protocol.clusterer.0: The 'eps'"),
        ({"clusterer": {"kind": "optics", "memory": "x"}}, "memory: is not a parameter"),
        ({"clusters": 91}, "only 90 objects"),
        ({"sample": 2}, "less than the number of clusters"),
        ({"algorithm": 1, "trust": 0.5}, "Algorithm 1 has none"),
        ({"views": {"a": "1..7"}}, "views.a.columns: .*numbered 1 to 6"),
        ({"views": {"a": "3..1"}}, "starts after its end"),
        ({"views": {"a": {"columns": 1, "sensors": [0, 9]}}}, "sensor 9 is not in the network"),
        ({"views": {"a": {"columns": 1, "sensors": [0, 1]}}}, "sensors 2, 3 have no view"),
        ({"views": dict.fromkeys("abcde", 1)}, "only 4 of the sensors"),
    ],
)
def test_invalid_settings_are_rejected(protocol, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_on_data(protocol)


@pytest.mark.parametrize(
    ("run_scenario", "message"),
    [
        (lambda: run_on_data({}, {"kind": "uniform"}), "data.kind: uniform gives each sensor a"),
        (lambda: run_quietly(make_network_section("ring", 3), data="digits"), "data.kind: digits describes objects"),
        (lambda: run_on_labels(PAPER_LABELS, {}, make_network_section("ring", 5)), "4 label lists for 5 sensors"),
        (lambda: run_on_labels([[1, 2], [1]]), "data.values.1: has 1 labels"),
        (lambda: run_on_labels(PAPER_LABELS, {"objects": 0.5}), "protocol.objects: needs the objects'"),
        (lambda: run_on_labels(PAPER_LABELS, {"algorithm": 3}), "Algorithm 3 needs"),
    ],
)
def test_incompatible_data_and_protocol_are_rejected(run_scenario, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_scenario()
