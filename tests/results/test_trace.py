"""`record.trace`: both files agree with the summary, with each other and with tshark."""

import gc
import shutil
import struct
import subprocess
import tempfile

import numpy as np
import pandas as pd
import pytest

import wsnsim
from tests.helpers import make_network_section, run_quietly
from wsnsim.cli.console import format_summary
from wsnsim.radio.outcomes import LOSS_CAUSES

GRID = make_network_section("grid", 9)
PHY_BYTES = 6
SECTIONS = {"record": {"trace": True}, "consensus": {"rounds": 12}, "failures": [{"sensor": 8, "at_s": 0.3}]}
BOTH_MACS = pytest.mark.parametrize("mac", ["tdma", "csma"])


def use_every_call(sensor):
    for size in (0, 1, 2, 20, 116, 301):
        yield from sensor.send(bytes(size), to=sensor.neighbors[0], ack=True)
        yield from sensor.send(bytes(size), to=sensor.neighbors[-1] if size % 2 else None)
    yield from sensor.sleep(0.01 * sensor.id)
    yield from sensor.exchange(bytes(70 * sensor.id) if sensor.id else None)
    yield from sensor.average(np.arange(20.0) + sensor.id)
    yield from sensor.maximum(sensor.id)
    yield from sensor.flood(sensor.id)
    yield from sensor.send(1.0)
    while (yield from sensor.receive(0.1)):
        pass


def run_traced(directory, radio, **sections):
    wsnsim.protocol("every_call")(use_every_call)
    scenario = {"network": GRID, "protocol": "every_call", "radio": radio, **SECTIONS, **sections}
    return wsnsim.run(scenario, directory, plots=False)


def compute_checksum(data):
    checksum = 0
    for bit in (byte >> index & 1 for byte in data for index in range(8)):
        checksum = checksum >> 1 ^ (0x8408 if checksum & 1 != bit else 0)
    return checksum


def read_pcap(path):
    """Return the time in µs and the bytes of each record in `path`."""
    data, offset, records = path.read_bytes(), 24, []
    assert struct.unpack_from("<I16xI", data) == (0xA1B2C3D4, 195)
    while offset < len(data):
        seconds, microseconds, length, _ = struct.unpack_from("<4I", data, offset)
        offset += 16 + length
        records.append((seconds * 10**6 + microseconds, data[offset - length : offset]))
    return records


pytestmark = pytest.mark.filterwarnings("ignore::wsnsim.NotConvergedWarning")


@BOTH_MACS
@pytest.mark.parametrize("loss", [0, 0.3])
def test_both_files_have_the_totals_of_the_summary(tmp_path, mac, loss):
    summary = run_traced(tmp_path, {"mac": mac, "loss": loss}).summary
    trace, records = wsnsim.load(tmp_path).table("trace"), read_pcap(tmp_path / "trace.pcap")
    expected = {"received": summary["frames_received"]} | {cause: summary[f"lost_{cause}"] for cause in LOSS_CAUSES}
    assert {outcome: (trace["outcome"] == outcome).sum() for outcome in expected} == expected
    assert len(records) == summary["frames_sent"]
    assert sum(len(frame) + PHY_BYTES for _, frame in records) == summary["bytes_sent"]
    assert trace["time_s"].is_monotonic_increasing
    assert compute_checksum(b"123456789") == 0x2189
    assert {compute_checksum(frame) for _, frame in records[:400]} == {0}
    assert ((trace["frame"] == 0) == (trace["outcome"] == "access_failure"))[trace["outcome"] != "absent"].all()
    frames = trace[trace["frame"] > 0].drop_duplicates("frame")
    assert (frames["kind"] == "ack").sum() == summary["acks_sent"]
    assert (frames["kind"] == "retransmission").sum() == summary["retransmissions"]
    sequences = {}
    for row in frames.itertuples():
        time_us, frame = records[row.frame - 1]
        assert (time_us, len(frame) + PHY_BYTES) == (round(row.time_s * 1e6), row.bytes)
        if row.kind == "ack":
            assert frame[:3] == bytes([2, 0, sequences[row.target]])
            continue
        assert struct.unpack_from("<HH", frame, 5) in {(row.target, row.source), (0xFFFF, row.source)}
        if mac == "tdma":  # Under CSMA, an access failure uses up a sequence number.
            assert frame[2] == (sequences.get(row.source, 0) + (row.kind == "data")) % 256
        sequences[row.source] = frame[2]


@BOTH_MACS
def test_a_trace_changes_no_result_and_is_equal_on_both_engines(mac):
    radio = {"mac": mac, "loss": 0.2}
    compiled, reference = (run_traced(None, radio, engine=engine) for engine in ("auto", "events"))
    pd.testing.assert_frame_equal(compiled.table("trace"), reference.table("trace"))
    untraced = run_traced(None, radio, record={})
    assert untraced.summary == compiled.summary
    assert "trace" not in untraced.sources


@BOTH_MACS
def test_start_times_are_consistent_with_the_outcomes(mac):
    result = run_traced(None, {"mac": mac})
    trace = result.table("trace").query("frame > 0")
    trace = trace.assign(start_us=(trace["time_s"] * 1e6).round(), end_us=lambda row: row.start_us + 32 * row.bytes)
    assert trace["end_us"].max() == round((result.summary["time_s"] - 0.1) * 1e6)
    for id_ in range(9):
        # A radio handles one frame at a time.
        is_busy = (trace["source"] == id_) | ((trace["target"] == id_) & (trace["outcome"] == "received"))
        frames = trace[is_busy].drop_duplicates("frame")
        assert (frames["start_us"].to_numpy()[1:] >= frames["end_us"].to_numpy()[:-1]).all()


def test_tdma_frames_start_in_their_slots():
    def exchange_twice(sensor):
        for _ in range(2):
            yield from sensor.exchange([bytes(117), None, 1.0][sensor.id])

    trace = run_quietly(make_network_section("line", 3), exchange_twice, record={"trace": True}).table("trace")
    starts_us = np.cumsum([0, 75 * 32 + 640, 76 * 32 + 640 + 352, 25 * 32 + 640])
    assert list(trace["time_s"] * 1e6) == pytest.approx([*starts_us[:3], *(starts_us[3] + starts_us[:3])])
    assert trace[["source", "target", "bytes"]].to_numpy().tolist() == [[0, 1, 75], [0, 1, 76], [2, 1, 25]] * 2


@pytest.mark.parametrize("max_row_count", [50, 1000])
def test_a_trace_ends_at_its_limit_and_the_summary_says_when(tmp_path, max_row_count):
    complete = run_traced(None, {"loss": 0.1}).table("trace")
    result = run_traced(tmp_path, {"loss": 0.1}, record={"trace": True, "max_trace_rows": max_row_count})
    trace = result.table("trace")
    assert max_row_count - 4 < len(trace) <= max_row_count
    pd.testing.assert_frame_equal(trace, complete[: len(trace)])
    assert result.summary["trace_truncated_s"] == complete["time_s"][len(trace)]
    assert "record.max_trace_rows" in dict(format_summary(result))["trace"]
    assert len(read_pcap(tmp_path / "trace.pcap")) == trace["frame"].max()


def test_the_batch_size_does_not_change_a_trace(monkeypatch):
    expected = run_traced(None, {"mac": "csma", "loss": 0.1}).table("trace")
    for name in ("engine.link.tracer._BATCH_ROWS", "engine.link.tracer._BATCH_FRAMES", "results.trace._ROW_GROUP_SIZE"):
        monkeypatch.setattr(f"wsnsim.{name}", 30)
    pd.testing.assert_frame_equal(run_traced(None, {"mac": "csma", "loss": 0.1}).table("trace"), expected)


def test_without_an_output_directory_the_files_last_as_long_as_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    network = {"kind": "edges", "edges": [["a", "b"]]}
    result = run_quietly(network, "maximum", record={"trace": True})
    assert set(result.table("trace")["source"]) == {"a", "b"}
    assert list(tmp_path.glob("*/trace.pcap"))
    del result
    gc.collect()
    assert not list(tmp_path.iterdir())


@BOTH_MACS
@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is absent")
def test_tshark_decodes_every_frame(tmp_path, mac):
    summary = run_traced(tmp_path, {"mac": mac, "loss": 0.2}).summary
    fields = ["frame.len", "frame.protocols", "wpan.fcs_ok", "wpan.frame_type", "_ws.expert"]
    command = ["tshark", "-n", "-r", tmp_path / "trace.pcap", "-T", "fields", *(f"-e{field}" for field in fields)]
    command += ["--disable-heuristic", "zbee_nwk_wpan"]  # It raises an exception for every payload of 1 byte.
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    lengths, protocols, is_valid, types, warnings = zip(
        *(line.split("\t") for line in output.splitlines()), strict=True
    )
    assert len(lengths) == summary["frames_sent"]
    assert sum(int(length) + PHY_BYTES for length in lengths) == summary["bytes_sent"]
    assert types.count("0x0002") == summary["acks_sent"]
    assert set(protocols) == {"wpan", "wpan:data"}
    assert set(is_valid) <= {"1", "True"}
    assert set(warnings) == {""}
