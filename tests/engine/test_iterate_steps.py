"""The steps and args of `sensor.iterate`: compiled code against NumPy, the cache, and the errors."""

import inspect
import re

import numba
import numpy as np
import pytest

from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim import jit
from wsnsim.errors import RunError
from wsnsim.jit import kernels, user_functions
from wsnsim.protocols.plugins import load_plugin

RING = make_network_section("ring", 5)
ENGINES = "auto", "events"


def run_step(step, make_args=lambda sensor: (), engine="auto", width=4, round_count=6):
    """Return each sensor's final state, followed by the elements of its array args."""

    def iterate_step(sensor):
        args = make_args(sensor)
        state = yield from sensor.iterate(step, sensor.rng.normal(size=width), round_count, args)
        return state, [value.astype(float) for value in args if isinstance(value, np.ndarray)]

    return get_outputs(run_quietly(RING, iterate_step, engine=engine))


def find_line(function, text):
    """Return `path:line` for the line of `function` that contains `text`."""
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(offset for offset, line in enumerate(lines) if text in line)}"


def shrink(x, threshold):
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)


def apply_array_operations(state, mixed, square, wide, large, counts, is_odd, rng):
    previous, product = state.copy(), np.zeros(4)
    power = mixed * 1.0
    history = [power]
    for row in range(len(wide)):
        power = square @ power  # The previous result of this statement is an operand, and stays in `history`.
        history.append(power * 0.5)
        product += (wide[row] @ mixed) * wide[row]
    square[:] = 0.9 * square + 0.01 * np.outer(mixed, previous) + 0.01 * (square.T @ square) @ square.T
    square[1:] = square[:-1]
    square[:, 0] += square[0]
    wide[:] = np.tanh(wide[0] + mixed @ square)
    large[:] = np.cos(large[::-1] + mixed[0])
    state[:] = shrink(mixed, 0.01) + 0.01 * (product + history[1] + history[-1] + np.dot(wide.T, wide.dot(previous)))
    state[1:] += state[:-1]
    state *= 0.5
    state[counts[0] % 4] += rng.normal() + large.mean() if is_odd else rng.integers(0, 3)
    counts += 1


def test_array_operations_equal_numpy_and_changes_to_args_are_visible():
    def make_args(sensor):
        square, wide = 0.3 * sensor.rng.normal(size=(4, 4)), sensor.rng.normal(size=(4, 2 + sensor.id % 2)).T
        large = sensor.rng.normal(size=510 + sensor.id)  # Some fit on the stack.
        return square, wide, large, np.zeros(1, np.int32), sensor.id % 2 == 1, sensor.rng

    actual, expected = (run_step(apply_array_operations, make_args, engine) for engine in ENGINES)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
    assert actual[0, 4 + 16 + 8 + 510] == 6


def test_empty_and_zero_dimensional_args_defaults_and_a_returned_state():
    def add_sums(state, mixed, empty, samples, total, factor=2.0):
        total[()] += factor * (empty.sum() + samples.sum())
        state[:] = mixed
        return state

    outputs = run_step(add_sums, lambda sensor: (np.ones((0, 2)), np.ones(sensor.id), np.zeros(())))
    assert [outputs[index, 4 + index] for index in range(5)] == [12 * index for index in range(5)]


def test_a_state_too_long_for_the_stack():
    def add_index(state, mixed):
        state[:] = mixed + np.arange(len(state))

    np.testing.assert_allclose(*(run_step(add_index, engine=e, width=2051, round_count=2) for e in ENGINES), atol=1e-10)


@numba.njit
def read_unchecked(values, index):
    return values[index]


def make_mistake(state, mixed, mistake, short):
    if mistake == 0:
        state[len(state)] = 1.0
    elif mistake == 1:
        state[0] = read_unchecked(short, 3)
    elif mistake == 2:
        state[:] = short
    elif mistake == 3:
        state += short
    elif mistake == 4:
        state[0] = mixed @ short
    elif mistake == 5:
        state[:] = mixed + short
    elif mistake == 6:
        np.add(short, short, state)
    elif mistake == 7:
        state[:2] = mixed[np.arange(2) * 9]
    elif mistake == 9:
        state[np.array([0, 9])] = 1.0
    elif mistake == 10:
        state[0] = short[mixed < np.inf].sum()
    elif mistake == 8:
        raise ArithmeticError("on purpose")


@pytest.mark.parametrize(
    ("mistake", "error_name", "function", "text"),
    [
        (0, "IndexError", make_mistake, "state[len(state)]"),
        (1, "IndexError", read_unchecked.py_func, "values[index]"),
        (2, "ValueError", make_mistake, "state[:] = short"),
        (3, "ValueError", make_mistake, "state += short"),
        (4, "ValueError", make_mistake, "mixed @ short"),
        (5, "ValueError", make_mistake, "mixed + short"),
        (6, "ValueError", make_mistake, "np.add"),
        (7, "IndexError", make_mistake, "np.arange"),
        (8, "ArithmeticError", make_mistake, "raise"),
        (9, "IndexError", make_mistake, "[0, 9]"),
        (10, "IndexError", make_mistake, "np.inf"),
    ],
)
def test_an_error_in_a_step_names_the_sensor_the_round_and_the_line(mistake, error_name, function, text):
    pattern = f"^sensor 3, in round 1: {error_name}: .*{re.escape(find_line(function, text))}, in {function.__name__}"
    for engine in ENGINES if mistake != 1 else ENGINES[:1]:
        with pytest.raises(RunError, match=pattern):
            run_step(make_mistake, lambda sensor: (mistake if sensor.id == 3 else -1, np.ones(3)), engine)


def use_unsupported_function(state, mixed):
    state[:] = mixed
    state[0] = np.einsum("i,i", mixed, mixed) / 9


def index_flat_iterator(state, mixed):
    state[0] = mixed.flat[1]


def use_global_generator(state, mixed):
    state[:] = mixed + np.random.normal()  # noqa: NPY002


@pytest.mark.parametrize(
    ("step", "text", "reason"),
    [
        (index_flat_iterator, "mixed.flat", "bounds"),
        (use_unsupported_function, "einsum", "einsum"),
        (use_global_generator, "np.random", "pass sensor.rng in args"),
    ],
)
def test_a_step_that_cannot_be_compiled_is_refused_and_runs_on_the_reference_engine(step, text, reason):
    pattern = f"^{re.escape(find_line(step, text))}: {step.__name__}.. cannot be compiled: .*{reason}.*`engine: events`"
    with pytest.raises(RunError, match=pattern):
        run_step(step)
    assert np.isfinite(run_step(step, engine="events")).all()


def add_first(state, mixed, values):
    state[:] = mixed + values[0]


@pytest.mark.parametrize(
    ("make_args", "message"),
    [
        (lambda sensor: ([1.0],), r"args\[0\] is a list"),
        (
            lambda sensor: (np.ones((1,) * (1 + sensor.id % 2)),),
            r"1-D float64 array and a 2-D float64 array as args\[0\]",
        ),
        (lambda sensor: (np.ones(1, [int, float][sensor.id % 2]),), "1-D int64 array and a 1-D float64 array"),
    ],
)
def test_args_that_cannot_be_compiled_are_refused_and_run_on_the_reference_engine(make_args, message):
    with pytest.raises(RunError, match=f"{message}.*`engine: events`"):
        run_step(add_first, make_args)
    assert np.isfinite(run_step(add_first, make_args, "events")[:, :4]).all()


def count_rounds(state, mixed, counts):
    counts[0] += 1


@pytest.mark.parametrize("engine", ENGINES)
def test_sensors_cannot_communicate_through_args(engine):
    shared, rng = np.zeros(1), np.random.default_rng(0)
    with pytest.raises(RunError, match=r"the step changes args\[0\], which is passed .* by other sensors"):
        run_step(count_rounds, lambda sensor: (shared,), engine)
    with pytest.raises(RunError, match="share a random generator"):
        run_step(count_rounds, lambda sensor: (rng,), engine)


def test_closures_compile_if_they_capture_equal_values():
    def add_offset(sensor, is_uniform: bool):
        offset = 2.0 if is_uniform else float(sensor.id)

        def step(state, mixed):
            state[:] = mixed + offset

        return (yield from sensor.iterate(step, [0], 3))

    def add_uniform_offset(sensor):
        return (yield from add_offset(sensor, True))

    def add_own_offset(sensor):
        return (yield from add_offset(sensor, False))

    assert (get_outputs(run_quietly(RING, add_uniform_offset)) == 6).all()
    with pytest.raises(RunError, match=r"pass different steps.*`engine: events`"):
        run_quietly(RING, add_own_offset)
    assert get_outputs(run_quietly(RING, add_own_offset, engine="events")).mean() == pytest.approx(6)


def rebind_state(state, mixed):
    state = mixed  # noqa: F841


def return_state(state, mixed):
    return mixed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((rebind_state, [0], 1), r"rebinds `state` at .*; write the next state in place"),
        ((return_state, [0], 1), "returns a value"),
        ((add_first, [0], 1), r"takes \(state, mixed, values\), but is called with the state, mixed and 0 args"),
        ((add_first, [0], 1, np.ones(1)), "takes a tuple as args"),
        ((add_first, 0.0, 1), "1-D array of real numbers"),
        ((add_first, [0], 1.5), "integer of at least 0"),
        ((np.add, [0], 1), "function defined with `def`"),
    ],
)
def test_invalid_calls_are_refused(arguments, message):
    def call_iterate(sensor):
        return (yield from sensor.iterate(*arguments))

    with pytest.raises(RunError, match=message):
        run_quietly(RING, call_iterate)


def test_round_counts_must_be_equal_and_may_be_zero():
    def iterate_by_id(sensor):
        return (yield from sensor.iterate(add_first, [0], 1 + sensor.id % 2, (np.ones(1),)))

    with pytest.raises(RunError, match="the same rounds at all sensors, not 1 at sensor 0, 2 at sensor 1"):
        run_quietly(RING, iterate_by_id)
    assert (run_step(count_rounds, lambda sensor: (np.zeros(1),), round_count=0)[:, 4] == 0).all()


PLUGIN = """
import wsnsim

def get_offset():
    return {offset}

def step(state, mixed):
    state[:] = mixed + get_offset()

@wsnsim.protocol("cached_step")
def cached_step(sensor):
    return (yield from sensor.iterate(step, [0], 3))
"""


def test_a_step_is_loaded_from_disk_until_a_function_that_it_calls_changes(tmp_path, monkeypatch):
    def run_plugin(offset, header=""):
        """Return the output and whether anything was compiled, with no step in memory."""
        monkeypatch.setattr(user_functions, "_compiled", {})
        monkeypatch.setattr(kernels, "_specializations", {})
        (path := tmp_path / "cached.py").write_text(header + PLUGIN.format(offset=offset))
        load_plugin(path)
        compilations = []
        with jit.notify_on_compile(lambda: compilations.append(True)):
            return get_outputs(run_quietly(RING, "cached_step"))[0, 0], bool(compilations)

    assert run_plugin(1.0)[0] == 3
    assert run_plugin(1.0, header="# A comment moves the step.\n") == (3, False)
    assert run_plugin(2.0)[0] == 6
