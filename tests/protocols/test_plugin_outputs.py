"""A plugin's integer outputs stay exact, and an `async def` protocol is rejected."""

import functools

import pandas as pd
import pytest

import wsnsim
from tests.helpers import make_network_section, run_quietly

LARGE_INTEGER = 1447223384278676173


def read_outputs(result):
    return [None if pd.isna(value) else value for value in result.sensors["output_0"].tolist()]


@pytest.mark.parametrize(
    "expected",
    [
        [LARGE_INTEGER, None, LARGE_INTEGER + 2],
        [True, None, LARGE_INTEGER],
        [-(2**63), 2**63 - 1, False],
        [2**63, 2**64 - 1, None],
        [-(2**63) - 1, True, 10**400 + 1],
        [LARGE_INTEGER, 0.5, None],
    ],
    ids=["missing", "bools", "int64", "uint64", "unbounded", "floats"],
)
def test_integers_stay_exact(expected, tmp_path, cli):
    (tmp_path / "plugin.py").write_text(
        f"import wsnsim\nwsnsim.protocol('listed')(lambda sensor: {expected}[sensor.id])"
    )
    (tmp_path / "scenario.yaml").write_text("{network: {kind: line, sensors: 3}, protocol: listed}")
    completed = cli("run", "scenario.yaml", "--plugin", "plugin.py", "--no-plots", "--out", "result")
    assert completed.status == 0, completed.err
    in_memory, loaded = wsnsim.run("scenario.yaml"), wsnsim.load("result")
    assert read_outputs(in_memory) == read_outputs(loaded) == expected
    assert in_memory.sensors["output_0"].dtype == loaded.sensors["output_0"].dtype
    cells = pd.read_csv("result/sensors.csv", dtype=str, keep_default_na=False)["output_0"]
    assert cells.tolist() == ["" if value is None else str(value + 0) for value in expected]


@pytest.mark.parametrize("offset", [LARGE_INTEGER, 2**70])
def test_integers_stay_exact_with_relays_and_failed_sensors(offset, tmp_path):
    def add_offset(sensor):
        for _ in range(3):
            yield from sensor.exchange(1.0)
        return offset + sensor.id

    (tmp_path / "readings.csv").write_text("id,value\n0,1\n2,2\n3,3\n")
    data = {"kind": "file", "path": str(tmp_path / "readings.csv"), "absent": "relay"}
    failures = [{"sensor": 3, "at_round": 1}]
    result = run_quietly(make_network_section("complete", 4), add_offset, data=data, failures=failures)
    assert read_outputs(result) == [offset, None, offset + 2, None]


async def await_exchange(sensor):
    await sensor.exchange(1.0)


async def yield_exchange(sensor):
    yield sensor.exchange(1.0)


def wrap_in_generator(function):
    @functools.wraps(function)
    def delegate_call(sensor):
        return (yield from function(sensor))

    return delegate_call


@pytest.mark.parametrize("function", [await_exchange, yield_exchange])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda function: function,
        wrap_in_generator,
        lambda function: lambda sensor: function(sensor),
    ],
    ids=["bare", "wraps", "lambda"],
)
def test_async_protocol_is_rejected(function, wrap):
    location = f"test_plugin_outputs.py:{function.__code__.co_firstlineno}: {function.__name__}"
    with pytest.raises(wsnsim.InputError, match=f"{location}.*`async def`.*`yield from`"):
        run_quietly(make_network_section("line", 3), wrap(function))
