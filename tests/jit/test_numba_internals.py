"""Every assumption about Numba's private interface, and the confinement of that interface to `wsnsim.jit`."""

import inspect
import re
from pathlib import Path

import numba
import numpy as np
import pytest

import wsnsim
from wsnsim import jit
from wsnsim.jit import numba_internals

HINT = f"Numba {numba.__version__} changed its private interface: update wsnsim/jit/numba_internals.py or intrinsics.py"


def test_private_interface_is_confined():
    package = Path(wsnsim.__file__).parent
    pattern = re.compile(r"numba\.core|from numba import .*\bcore\b|\b_nrt\b|numba[\w.]*(\.| import )_[A-Za-z]")
    users = {path.relative_to(package).as_posix() for path in package.rglob("*.py") if pattern.search(path.read_text())}
    modules = "binding", "intrinsics", "lowering", "numba_internals", "pointers", "records", "user_functions", "vectors"
    assert users == {f"jit/{name}.py" for name in modules}


def test_cache_interface_is_unchanged():
    dispatcher = numba.njit(lambda: 0)
    assert isinstance(dispatcher._cache, numba_internals.caching.NullCache), HINT
    assert dispatcher._compiler._failed_cache == {}, HINT
    source = inspect.getsource(type(dispatcher).compile)
    assert "self._cache.load_overload(sig, self.targetctx)" in source, HINT
    assert "self._cache.save_overload(sig, cres)" in source, HINT
    assert {"_reduce", "_rebuild"} <= set(dir(numba_internals.compiler.CompileResult)), HINT
    assert "_unique_ids" in vars(numba_internals.bytecode.FunctionIdentity), HINT
    assert hasattr(numba.config, "SLP_VECTORIZE"), HINT
    function = numba.extending.register_jitable(lambda: 0)
    overloads = numba_internals._find_overload_templates(function)
    assert [template._impl_cache for template in overloads] == [{}], HINT


def test_dispatcher_without_reference_counting_cannot_allocate():
    assert numba_internals.create_dispatcher(lambda: [1, 2][1:][0], can_allocate=True)() == 2, HINT
    with pytest.raises((jit.CompileError, RuntimeError), match="NRT"):
        numba_internals.create_dispatcher(lambda: [1, 2][1:][0], can_allocate=False)()


def test_typing_error_is_a_compile_error():
    with pytest.raises(jit.CompileError):
        numba.njit(lambda value: value.missing)(1)


def test_compile_listener_is_called_once():
    calls = []
    with jit.notify_on_compile(lambda: calls.append("compiling")):
        assert calls == []
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert calls == ["compiling"], HINT


def test_intrinsics_match_indexing():
    @numba.njit
    def call_intrinsics(floats, octets, counters, indices):
        loads = jit.load_scalar(floats, 3), jit.load_pairs(floats, indices), jit.load_bytes(octets, 1)
        increments = jit.compare_and_increment(counters, 1, 7), jit.compare_and_increment(counters, 1, 7)
        return loads, increments, jit.load_acquire(counters, 1)

    indices = tuple(np.array([4, 0, 2, 1], np.uint32))
    actual = call_intrinsics(np.arange(10.0), np.arange(250, 256, dtype=np.uint8), np.array([0, 7]), indices)
    assert actual == ((3, ((8, 0, 4, 2), (9, 1, 5, 3)), (251, 252, 253, 254)), (True, False), 8), HINT


def test_helper_is_called_only_from_kernels():
    increment = jit.compile_helper(lambda value: value + 1)
    assert numba.njit(lambda value: increment(value))(1) == 2
    with pytest.raises(TypeError, match="only be called from another kernel"):
        increment(1)
