import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import wsnsim
from wsnsim.scenario import Document, yaml_text
from wsnsim.simulation.scenario import Scenario

BASE = "network: {kind: ring, sensors: 4}\nprotocol: {kind: average}\n"


@pytest.fixture
def load_scenario(tmp_path):
    def load_text(text, *options, encoding="utf-8"):
        path = tmp_path / "my.yaml"
        path.write_bytes(text.encode(encoding))
        document = Document.read_file(path)
        for option in options:
            document = document.with_option(option)
        return document.validate(Scenario)

    return load_text


def test_yaml_has_no_implicit_types(load_scenario):
    text = "name: no\nnetwork: {kind: ring, sensors: 010}\nconsensus: {tolerance: 1e-3}\n"
    scenario = load_scenario(text + "protocol: average")
    assert (scenario.name, scenario.network.sensors) == ("no", 10)
    assert scenario.consensus.tolerance == 0.001
    assert load_scenario(BASE + "name: 1.10").name == "1.10"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings(load_scenario, encoding):
    assert load_scenario(BASE.replace("\n", "\r\n") + "name: Zürich", encoding=encoding).name == "Zürich"


def test_override_expands_kind_and_path_shorthands(load_scenario, tmp_path):
    (tmp_path / "sites.csv").write_text("0 0\n1 1\n")
    text = "network: {kind: geometric, positions: sites.csv, radius: 2}\nprotocol: hk"
    scenario = load_scenario(text, "protocol.epsilon=0.5", "network.positions.header=false")
    assert (scenario.protocol.epsilon, scenario.network.positions.header) == (0.5, False)
    assert list(scenario.iter_input_files()) == [tmp_path / "sites.csv"]


def test_defaults(load_scenario):
    resolved = load_scenario(BASE + "radio:\n").dump_resolved()
    assert (resolved["name"], resolved["seed"], resolved["data"]["kind"]) == ("my", 0, "uniform")
    consensus = {"update": "ratio", "stop": "planned", "tolerance": 1e-9}
    assert resolved["consensus"] == consensus


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "radio:\n  loss: 0.1\n  loss: 0.2", r"my.yaml:5: 'loss' .* twice .* line 4"),
        (BASE.replace("average", "hk,\n epsilom: 0.1"), "my.yaml:3: .*did you mean 'epsilon'"),
        (BASE + "radio: {loss: 1.5}", r"my.yaml:3: radio.loss: .* 1, not 1.5"),
        (BASE + "radio: {loss: true}", "radio.loss: should be a valid number"),
        (BASE + "radio: {noise: .nan}", "radio.noise"),
        (BASE + "radio: {noise: 1e999}", "radio.noise: should be a finite"),
        (BASE + "radio:\n\tloss: 0.1", "line 4 is indented with a tab"),
        ("seed:\xa01\n" + BASE, "line 1 has a no-break space"),
        (BASE + "radio: 3", "my.yaml:3: radio: should hold keys"),
        (BASE + "seed: 1.5", "my.yaml:3: seed: should be a valid integer"),
        (BASE + "Radio: {}", "did you mean 'radio'"),
        (BASE + "consensus: {update: plane}", "consensus.update.*did you mean 'plain'"),
        (BASE.replace("ring", "rign"), "my.yaml:1: network.kind: .*did you mean 'ring'"),
        (BASE.replace("average", "mine"), "--plugin"),
        ("protocol: average", "network: is required"),
        ("", "needs the sections"),
        (BASE + "radio: {loss: 0.1", r"my.yaml:\d: not valid YAML.* line 3"),
        (BASE + "seed: !!python/name:os.getcwd", "my.yaml:3: .* a scenario is data"),
        (BASE + "radio:\n    loss: 0.1\n  noise: 1", "my.yaml:5: not valid YAML.*same indentation$"),
        (BASE + "radio:\n  loss: 0.1\n    noise: 1", "my.yaml:5: not valid YAML.*same indentation.*needs quotes"),
        (BASE + "radio: [1, 2}", r"my.yaml:3: not valid YAML.*line 3\)$"),
        (BASE + "---\nseed: 1", "second document"),
        (BASE + "x: " + "[" * 60 + "]" * 60, "nested deeper"),
        (BASE + "x: &x [*x]", "no anchor"),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40)),
            "aliases expand",
        ),
    ],
    ids=range(25),
)
def test_error_has_file_and_line(load_scenario, text, message):
    with pytest.raises(wsnsim.InputError, match=message):
        load_scenario(text)


def test_all_errors_are_reported_together(load_scenario):
    with pytest.raises(wsnsim.InputError) as error_info:
        load_scenario(BASE + "seed: -1\nradio: {los: 0, noise: x}")
    assert len(str(error_info.value).splitlines()) == 3


def test_overrides_apply_and_are_cited_in_errors(load_scenario):
    assert load_scenario(BASE, "radio.loss=1e-1", "network={kind: star, sensors: 3}").radio.loss == 0.1
    with pytest.raises(wsnsim.InputError, match=r"^--set radio\.loss=2: radio\.loss"):
        load_scenario(BASE, "radio.loss=2")
    with pytest.raises(wsnsim.InputError, match="KEY=VALUE"):
        load_scenario(BASE, "radio.loss")


def test_paths_resolve_against_scenario_file_or_working_directory(load_scenario, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for directory in (tmp_path, tmp_path / "here"):
        (directory / "e.csv").write_text("0,1\n")
    text = "network: {kind: edges, path: e.csv}\nprotocol: average"
    assert load_scenario(text).network.path == tmp_path / "e.csv"
    assert load_scenario(text, "network.path=e.csv").network.path == tmp_path / "here" / "e.csv"


AMBIGUOUS_STRINGS = st.sampled_from(["1e3", "010", "no", "null", "TRUE", "1.10", "", "~", "-0", "+1.", "nUll"])
SCALARS = AMBIGUOUS_STRINGS | st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(SCALARS | st.none() | st.booleans(), st.lists))
def test_dump_and_parse_round_trip(value):
    text = yaml_text.dump_yaml({"key": value})
    assert yaml_text.parse_yaml(text, "text")[0] == yaml.safe_load(text) == {"key": value}


@given(st.text("{}[]:,-?&*!#|>'\" \n\tab1.", max_size=30))
def test_arbitrary_text_raises_only_input_error(text):
    try:
        Document({}).with_option(f"network={text}").validate(Scenario)
    except wsnsim.InputError as error:
        message = str(error)
    assert "network" in message


def test_kinds_are_case_insensitive(load_scenario):
    text = "network: {kind: Ring, sensors: 4}\ndata: Digits\nprotocol: {kind: Ensemble}\n"
    text += "consensus: {update: PLAIN}\n"
    assert load_scenario(text).dump_resolved() == load_scenario(text.lower()).dump_resolved()


def test_unknown_keys_are_identified_by_error_code():
    network = {"kind": "ring", "sensors": 4, "radius": 1}
    document = Document({"network": network, "protocol": {"type": "average"}, "loss": 0, "seed": "unknown key; x"})
    assert document.find_unknown_keys(Scenario) == {("network", "radius"), ("protocol", "type"), ("loss",)}
    assert ("seed",) in dict(document.list_errors(Scenario))
