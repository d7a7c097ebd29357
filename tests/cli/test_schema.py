"""`wsnsim schema` accepts and rejects the same scenarios as wsnsim, and generates the reference page."""

import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft7Validator

from tests.helpers import ROOT
from wsnsim import api
from wsnsim.errors import InputError
from wsnsim.scenario import Document, yaml_text

BASE_SCENARIO = {"network": {"kind": "ring", "sensors": 6}, "protocol": "average"}
PLUGINS = sorted((ROOT / "scenarios").rglob("*.py"))
# The enclosing section for a documentation example that shows a single key.
ENCLOSING_SECTIONS = {
    "where": lambda keys: {"data": {"kind": "file", "path": "log.csv", **keys}},
    "clusterer": lambda keys: {"protocol": {"kind": "ensemble", **keys}},
}


def run_schema_command(*options):
    """Return the output for `options` from a new process, in which no other test has registered a protocol."""
    command = [sys.executable, "-m", "wsnsim", "schema", *map(str, options)]
    return subprocess.run(command, capture_output=True, check=True, cwd=ROOT).stdout.decode()


@pytest.fixture(scope="module")
def base_validator():
    return Draft7Validator(json.loads(run_schema_command()))


@pytest.fixture(scope="module")
def plugin_validator(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "alarm.py"
    plugin.write_text(
        "import typing, wsnsim\nprint('loading')\n@wsnsim.protocol('alarm')\n"
        "def alarm(sensor, level: int = 1, limit: float = float('inf'),"
        " call: typing.Callable = abs): pass"
    )
    text = run_schema_command(*(f"--plugin={path}" for path in [*PLUGINS, plugin]))
    return Draft7Validator(json.loads(text, parse_constant=pytest.fail))


def list_schema_errors(validator, values):
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(values)]


def parse_scenario(text):
    return BASE_SCENARIO | yaml_text.parse_yaml(text, "text")[0]


def iter_doc_examples():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        yield from (pytest.param(text, id=f"{page.stem}-{index}") for index, text in enumerate(blocks))


def test_the_schema_is_valid_and_describes_every_key(base_validator):
    Draft7Validator.check_schema(base_validator.schema)
    sections = [base_validator.schema, *base_validator.schema["definitions"].values()]
    fields = [pair for section in sections for pair in section.get("properties", {}).items()]
    assert len(fields) > 200
    assert [key for key, field in fields if not field.get("description")] == []


def test_the_reference_page_is_up_to_date():
    stored = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert stored == run_schema_command("--markdown"), "run: wsnsim schema --markdown > docs/reference.md"


@pytest.mark.parametrize("file", sorted((ROOT / "scenarios").rglob("*.yaml")), ids=lambda path: path.stem)
def test_bundled_scenarios_as_written_and_resolved(plugin_validator, file, monkeypatch):
    monkeypatch.setattr("os.path.isfile", lambda path: True)  # Some refer to public data sets that may be absent.
    document = Document.read_file(file)
    assert list_schema_errors(plugin_validator, document.values) == []
    assert list_schema_errors(plugin_validator, api.validate_document(document, PLUGINS).dump_resolved()) == []


@pytest.mark.parametrize("text", list(iter_doc_examples()))
def test_the_examples_of_the_docs(plugin_validator, text):
    keys = yaml_text.parse_yaml(text, "example")[0]
    assert (
        list_schema_errors(plugin_validator, BASE_SCENARIO | ENCLOSING_SECTIONS.get(next(iter(keys)), dict)(keys)) == []
    )


@pytest.mark.parametrize(
    "text",
    [
        "name: 2024\nradio:\ndata:\nrecord:",
        "radio: {chip: nrf52840, path_loss: {}, burst: null}",
        "consensus: {update: plain, weights: {kind: uniform}}",
        "data: {low: -1}",
        "data: {kind: values, values: [1, 2]}",
        "data: {kind: blobs, centers: [0.2, 0.8]}",
        "data: {kind: file, path: a.csv, columns: t, skip: 2, missing: -9, decimal: comma}",
        "data: {kind: file, path: a.csv, where: {ok: true, a: [1, b], c: {min: 0}}}",
        "network: {kind: geometric, positions: a.csv, radius: 1}",
        "network: {kind: edges, edges: [[1, a]]}",
        "protocol: ensemble\ndata: digits",
        "protocol: ensemble\ndata: {kind: file, path: a.csv, truth_file: b.csv}",
        "protocol: {kind: ensemble, pca: 3, views: {a: 1..4}, clusterer: dbscan}\ndata: {noise: 1}",
    ],
)
def test_shorthands_pass_both_wsnsim_and_the_schema(base_validator, text, monkeypatch):
    monkeypatch.setattr("os.path.isfile", lambda path: True)
    values = parse_scenario(text)
    assert list_schema_errors(base_validator, values) == []
    assert list_schema_errors(base_validator, api.validate_document(Document(values)).dump_resolved()) == []


@pytest.mark.parametrize(
    "text",
    [
        "sed: 1",
        "seed: -1",
        "radio: {los: 0.1}",
        "radio: {loss: 1.5}",
        "radio: {chip: cc2402}",
        "radio: csma",
        "network: ring",
        "network: {sensors: 4}",
        "network: {kind: ring}",
        "network: {kind: rign, sensors: 4}",
        "network: {kind: ring, sensors: 4, radius: 1}",
        "network: {kind: edges, edges: [[1, 2, 3]]}",
        "protocol: avrage",
        "protocol: hk",
        "protocol: {kind: hk, epsilon: 0}",
        "protocol: {kind: ensemble, pca: [0]}",
        "protocol: {kind: ensemble, partitioner: spectrl}",
        "data: digits",
        "data: file",
        "data: {lo: 0}",
        "data: {kind: blobs, objects: 9}",
        "protocol: ensemble\ndata: positions",
        "consensus: {update: plane}",
        "failures: [{at_round: 3}]",
    ],
)
def test_invalid_scenarios_fail_both_wsnsim_and_the_schema(base_validator, text):
    assert len(list_schema_errors(base_validator, parse_scenario(text))) == 1
    with pytest.raises(InputError):
        api.validate_document(Document(parse_scenario(text)))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("protocol: hk\nsweep: {vary: {protocol.epsilon: '0.1:0.5:0.1'}}", True),
        ("data: digits\nsweep: {vary: {protocol: [ensemble], radio.chip.volts: [3]}}", True),
        ("sweep: {vary: {radio.los: [0]}}", False),
        ("sweep: {vary: {name: [a]}}", False),
        ("sweep: {vary: {radio.loss: 0.1}}", False),
        ("sweep: {vary: {radio.loss: {start: 0, end: 1}}}", False),
        ("sweep: {replicates: 0}", False),
    ],
)
def test_sweeps(base_validator, text, is_valid):
    assert base_validator.is_valid(parse_scenario(text)) == is_valid


def test_a_user_protocol_is_one_error_until_its_plugin_is_loaded(base_validator, plugin_validator):
    values = parse_scenario("protocol: {kind: alarm, level: 2, limit: 3}")
    assert [message.split(":")[0] for message in list_schema_errors(base_validator, values)] == ["$.protocol.kind"]
    assert plugin_validator.is_valid(values)
    assert not plugin_validator.is_valid(parse_scenario("protocol: {kind: alarm, levl: 2}"))
