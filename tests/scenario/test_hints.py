"""A common mistake in a scenario gives one error line, with its location and a hint."""

from pathlib import Path

import pytest

NETWORK, PROTOCOL = "network: {kind: ring, sensors: 6}", "protocol: average"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("loss: 0.1", "loss: unknown key; it is a key of radio"),
        ("replicates: 4", "it is a key of sweep; or did you mean 'replicate'?"),
        ("sweeps: {replicates: 3}", "did you mean 'sweep'?"),
        ("radio.loss: 0.1", "write it as radio: {loss: 0.1}"),
        ("radio: {mac: cmsa}", "not 'cmsa'; did you mean 'csma'?"),
        ("radio: {loss: 10}", "at most 1, not 10; for 10%, write 0.1"),
        ("radio: {loss: 10%}", "not '10%'; write a percentage as a fraction"),
        ("radio: {loss: '0,1'}", "decimal mark as a point"),
        ("radio: {loss: 0,1}", "a comma ends a value"),
        ("radio: {loss = 0.1}", "with a colon and a space"),
        ("radio: {loss: }", "radio.loss: has no value"),
        ("radio: [{loss: 0.1}]", "leave out the dash"),
        ("radio: {battery_j: 2 J}", "without a unit"),
        ("consensus: {tolerance: 10^-6}", "as in 1e-6"),
        ("consensus: {tolerance: 0}", "at least 1e-15, not 0"),
        ("data: log.csv", "write {kind: file, path: log.csv}"),
        ("data: {path: log.csv}", "it goes with kind: file"),
        ("data: {kind: file, path: logs.csv}", "did you mean 'log.csv'?"),
        ("network: {kind: ring, nodes: 6}", "network.nodes: unknown key; did you mean 'sensors'?"),
        ("network: {type: ring, sensors: 6}", "network.type: unknown key; did you mean 'kind'?"),
        ("network: {ring: {sensors: 6}}", "write `kind: ring`"),
        ("network: {kind: ring, sensors: 6, radius: 1}", "it goes with kind: geometric"),
        ("protocol: {kind: hk, eps: 0.1}", "did you mean 'epsilon'?"),
        ("protocol: hk", "protocol.epsilon: is required. The confidence bound"),
    ],
)
def test_common_mistake_gives_one_line_with_a_hint(cli, line, expected):
    other_sections = [section for section in (NETWORK, PROTOCOL) if section.split(":")[0] != line.split(":")[0]]
    Path("log.csv").touch()
    Path("my.yaml").write_text("\n".join([*other_sections, line]))
    outcome = cli("check", "my.yaml")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert outcome.err.startswith(f"error: my.yaml:{len(other_sections) + 1}: ")
    assert expected in outcome.err


def test_errors_are_in_file_order_and_misspelled_kind_hides_none(cli):
    text = "sed: 1\nradio: {los: 1}\nnetwork:\n  kind: rign\n  sensors: 0\nprotocol: avrage"
    Path("my.yaml").write_text(text)
    lines = [line.split(":")[2] for line in cli("check", "my.yaml").err.splitlines()]
    assert lines == ["1", "2", "4", "5", "6"]
