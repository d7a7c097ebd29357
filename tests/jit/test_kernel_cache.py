"""Compiled code follows every value that it depends on, and nothing else."""

import errno
import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest

import wsnsim
from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim import jit
from wsnsim.jit import kernels, storage
from wsnsim.jit.dependencies import Dependencies

HEADER = """
import collections, enum, numba, numpy as np
from numba.extending import intrinsic, overload, register_jitable
from wsnsim import jit
"""
INTRINSIC = """
@intrinsic
def get(context):
    return numba.int64(), lambda context, builder, *_: context.get_constant(numba.int64, {0})
"""
# The source of another module with a parameter, and an expression that evaluates to it.
DEPENDENCIES = {
    "constant": ("VALUE = {0}", "other.VALUE"),
    "submodule": ("inner = type(np)('inner'); inner.VALUE = {0}", "other.inner.VALUE"),
    "module argument": ("VALUE = {0}\nget = numba.njit(lambda m: m.VALUE)", "other.get(other)"),
    "nested code": ("VALUE = {0}", "(lambda: other.VALUE)()"),
    "array": ("TABLE = np.zeros(2000); TABLE[1000] = {0}", "other.TABLE[1000]"),
    "dtype": ("DTYPE = np.dtype('i{0}')", "np.zeros(1, other.DTYPE).itemsize"),
    "enum": ("class Level(enum.IntEnum): HIGH = {0}", "other.Level.HIGH.value"),
    "namedtuple": (
        "Pair = collections.namedtuple('Pair', 'a b' if {0} == 1 else 'b a')",
        "other.Pair(1, 2).a",
    ),
    "kernel": ("VALUE = {0}\nget = jit.compile_kernel(lambda: VALUE)", "other.get()"),
    "closure": ("get = (lambda value: numba.njit(lambda: value))({0})", "other.get()"),
    "default": ("get = numba.njit(lambda value={0}: value)", "other.get()"),
    "jitable": ("VALUE = {0}\nget = register_jitable(lambda: VALUE)", "other.get()"),
    "overload": ("def get(): pass\noverload(get)(lambda: lambda: {0})", "other.get()"),
    "intrinsic": (INTRINSIC, "other.get()"),
}


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()
    yield tmp_path / "wsnsim"
    monkeypatch.undo()
    numba.config.reload_config()


def create_module(source, **namespace):
    module = ModuleType("generated")
    vars(module).update(namespace)
    exec(HEADER + source, vars(module))
    return module


def create_kernel(source, expression):
    other = create_module(source)
    return create_module(f"def evaluate(): return {expression}", other=other).evaluate, other


def call_kernel(source, expression="other.VALUE"):
    """Return the result of a new kernel, and whether it was loaded from the cache."""
    dispatcher = jit.compile_kernel(create_kernel(source, expression)[0])
    return dispatcher(), bool(dispatcher.stats.cache_hits)


@pytest.mark.parametrize("kind", DEPENDENCIES)
def test_only_a_changed_dependency_recompiles(kind, cache_directory):
    source, expression = DEPENDENCIES[kind]
    assert call_kernel(source.format(1), expression) == (1, False)
    assert call_kernel(source.format(2), expression) == (2, False)
    assert call_kernel("UNRELATED = 5\n" + source.format(1), expression) == (1, True)


def test_digest_follows_class_attributes():
    source = "class Base: VALUE = {}\nclass Settings(Base): UNRELATED = {}"
    first, changed, unrelated = (
        Dependencies(create_kernel(source.format(*values), "other.Settings.VALUE")[0]).digest
        for values in [(1, 1), (2, 1), (1, 2)]
    )
    assert first == unrelated != changed


def test_namedtuple_argument_is_keyed_on_its_fields(cache_directory):
    for fields, expected in [("a b", 1), ("b a", 2)]:
        module = create_module(f"Pair = collections.namedtuple('Pair', '{fields}')")
        assert jit.compile_kernel(lambda pair: pair.a)(module.Pair(1, 2)) == expected


@pytest.mark.parametrize("decorator", ["jit.compile_kernel", "numba.njit", "register_jitable"])
def test_loaded_kernel_follows_changes_in_the_process(decorator, cache_directory):
    source = f"VALUE, TABLE = 1, np.zeros(1)\nget = {decorator}(lambda: VALUE + TABLE[0])"
    function, other = create_kernel(source, "other.get()")
    dispatcher = jit.compile_kernel(function)
    assert dispatcher() == 1
    other.VALUE = 2
    jit.refresh_kernels()
    assert dispatcher() == 2
    other.TABLE[0] = 10
    jit.refresh_kernels()
    assert dispatcher() == 12


def test_attribute_defined_after_a_failed_compilation_is_in_the_key(cache_directory):
    for expected in (1, 2):
        function, other = create_kernel("", "other.VALUE")
        dispatcher = jit.compile_kernel(function)
        with pytest.raises(AttributeError, match="VALUE"):
            dispatcher()
        other.VALUE = expected
        assert dispatcher() == expected


def test_opaque_dependency_is_never_stored(cache_directory):
    source = "add = numba.vectorize(lambda value: value + 1)"
    assert call_kernel(source, "other.add(1)") == (2, False)
    assert not list(cache_directory.glob("*"))


def test_engines_follow_a_rule_constant(engine):
    constants = create_module("STEP_SIZE = 0.25")
    wsnsim.update_rule(
        "scaled_step",
        hear=lambda total, value, neighbor_value, weight, received, link_state: (
            total + neighbor_value - value,
            link_state,
        ),
        update=lambda value, memory, total, outgoing_weight, gain: (value + constants.STEP_SIZE * total, 0.0),
    )
    consensus = {"update": "scaled_step", "rounds": 1}
    for constants.STEP_SIZE, expected in [(0.25, [2, 6]), (0.5, [4, 4])]:
        result = run_quietly(make_network_section("line", 2), values=[0, 8], consensus=consensus, engine=engine)
        assert get_outputs(result).ravel().tolist() == expected


def test_python_caller_follows_a_constant_of_its_compiled_helper():
    function, other = create_kernel("VALUE = 1\nget = numba.njit(lambda: VALUE)", "other.get()")
    assert function() == 1
    other.VALUE = 2
    jit.refresh_callees(function)
    assert function() == 2


def compute_builtin_digests():
    """Return the digest of each of wsnsim's kernels, all of which must be cacheable."""
    package = Path(wsnsim.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if "wsnsim.jit" in path.read_text() and path.parent.name != "jit":
            importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    snapshots = {
        f"{dispatcher.__module__}.{dispatcher.__name__}": Dependencies(dispatcher)
        for dispatcher in kernels._kernels
        if dispatcher.__module__.startswith("wsnsim.")
    }
    from wsnsim.consensus.rule import MAXIMUM
    from wsnsim.engine.kernel.rounds import specialize_traversal
    from wsnsim.engine.kernel.sweep import specialize_rule

    snapshots["rounds"] = Dependencies((specialize_traversal(True, True), specialize_rule(MAXIMUM, True, True)))
    assert [name for name, snapshot in snapshots.items() if not snapshot.is_persistent] == []
    return {name: snapshots[name].digest for name in sorted(snapshots)}


def test_builtin_keys_are_stable_across_processes():
    script = f"import {__name__} as tests; print(tests.compute_builtin_digests())"
    stdout = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    assert stdout.strip() == str(compute_builtin_digests())


def test_payload_limit_changes_only_the_keys_that_use_it(monkeypatch):
    before = compute_builtin_digests()
    for name, module in list(sys.modules.items()):
        if name.startswith("wsnsim.") and "MAX_PAYLOAD_BYTES" in vars(module):
            monkeypatch.setattr(module, "MAX_PAYLOAD_BYTES", 50)
    changed = {name for name, digest in compute_builtin_digests().items() if digest != before[name]}
    assert any(name.startswith("wsnsim.engine.") for name in changed)
    assert not any(name.startswith(("wsnsim.clustering.", "rounds")) for name in changed)


def test_concurrent_writers_never_expose_a_partial_entry(cache_directory):
    versions = [np.random.default_rng(seed).bytes(200_000) for seed in range(4)]

    def write_and_read(data):
        storage.write_entry("shared", data)
        return storage.read_entry("shared")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, versions * 10)) <= set(versions)
    assert [path.name for path in cache_directory.iterdir()] == ["shared.kernel"]


def test_library_functions_are_cacheable():
    source = "import math; from numpy import sqrt; get = numba.njit(lambda: sqrt(math.e))"
    function, _ = create_kernel(source, "other.get(), np.sum, other.math.exp, np.random.normal")
    assert Dependencies(function).is_persistent


def test_damaged_entry_is_replaced(cache_directory):
    call_kernel("VALUE = 1")
    [entry] = cache_directory.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [call_kernel("VALUE = 1") for _ in range(2)] == [(1, False), (1, True)]


def test_kernel_runs_without_a_cache_directory(cache_directory):
    cache_directory.write_text("a file in place of the directory")
    assert not jit.is_cache_writable()
    assert call_kernel("VALUE = 1") == (1, False)


def test_kernel_runs_when_the_disk_fills_up(cache_directory, monkeypatch):
    def write_partially(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    assert jit.is_cache_writable()
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    assert call_kernel("VALUE = 1") == (1, False)
    assert not list(cache_directory.iterdir())


def test_least_recently_used_entries_are_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(storage, "MAX_CACHE_BYTES", 2500)
    data = np.random.default_rng(0).bytes(1000)
    for timestamp, key in enumerate(["read", "unread"]):
        storage.write_entry(key, data)
        os.utime(cache_directory / f"{key}.kernel", (timestamp, timestamp))
    assert storage.read_entry("read") == data
    storage.write_entry("new", data)
    assert {path.stem for path in cache_directory.iterdir()} == {"read", "new"}
