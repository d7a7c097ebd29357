"""Every use of Numba's private interface for caching and compiling. Code generation is in intrinsics.py.

Numba's own cache is keyed on a function's source file alone, and has no public way to extend the
key. tests/jit/test_numba_internals.py checks each name that is used here.
"""

import itertools
import pickle
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numba
from numba.core import bytecode, caching, compiler, event, serialize, sigutils
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.errors import NumbaError as CompileError
from numba.core.typing import templates
from numba.extending import _Intrinsic as Intrinsic

from wsnsim.jit import storage

__all__ = ["CompileError", "Intrinsic", "compiler_lock"]

type EntryKey = tuple[Any, ...]


@dataclass
class _CacheAdapter(caching.NullCache):
    """The interface through which a dispatcher loads and saves its compiled overloads."""

    compute_name: Callable[[EntryKey], str | None]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if (name := self.compute_name(_build_key(signature, context.codegen()))) and (data := storage.read_entry(name)):
            try:
                fields = pickle.loads(data)
            except Exception:
                pass  # The entry refers to a class or module that cannot be imported any more.
            else:
                return compiler.CompileResult._rebuild(context, *fields)
        # Symbol names hold a counter that starts at 1 in each process. Two versions of a function,
        # cached by two processes and loaded by a third, would otherwise be linked as one.
        bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        is_cacheable = not result.lifted and not result.library.has_dynamic_globals
        if is_cacheable and (name := self.compute_name(_build_key(signature, result.codegen))):
            storage.write_entry(name, serialize.dumps(result._reduce()))


def _build_key(signature: Any, codegen: Any) -> EntryKey:
    return sigutils.normalize_signature(signature), codegen.magic_tuple()


def install_cache(dispatcher: Any, compute_name: Callable[[EntryKey], str | None]) -> None:
    """Make `dispatcher` cache its overloads in `storage`, under `compute_name(key)` unless that is None.

    The key holds the signature and the target CPU.
    """
    dispatcher._cache = _CacheAdapter(compute_name)


def has_cache_entry(dispatcher: Any, signature: Any) -> bool:
    """Return whether `storage` holds the overload of `dispatcher` for `signature`, without loading it."""
    name = dispatcher._cache.compute_name(_build_key(signature, dispatcher.targetctx.codegen()))
    return bool(name and storage.read_entry(name))


def create_dispatcher(function: Callable[..., Any], can_allocate: bool, **options: Any) -> Any:
    """Return `numba.njit(function, **options)`, without reference counting unless `can_allocate` is true."""
    return numba.njit(function, _nrt=can_allocate, **options)


def forbid_python_calls(dispatcher: Any) -> None:
    """Make a call of `dispatcher` from Python raise `TypeError`. With `no_cpython_wrapper`, it would crash."""

    def raise_error(*_: Any) -> None:
        raise TypeError(f"{dispatcher.__name__}() can only be called from another kernel")

    dispatcher._insert, dispatcher._compile_for_args = lambda *_: None, raise_error


@dataclass(eq=False)
class _CompileListener(event.Listener):
    callback: Callable[[], object]

    def on_start(self, _: Any) -> None:
        self.callback()

    def on_end(self, _: Any) -> None:
        """Do nothing. The base class requires this method."""


def notify_on_compile(callback: Callable[[], object]) -> AbstractContextManager[Any]:
    """Return a context manager that calls `callback` once, when the first compilation in its body starts."""
    return event.install_listener("numba:compile", _CompileListener(cache(callback)))


def discard_compile_errors(dispatcher: Any) -> None:
    """Make `dispatcher` retry the signatures that have failed to compile."""
    dispatcher._compiler._failed_cache.clear()


@lru_cache(maxsize=1)
def _index_registry(entry_count: int) -> dict[int, list[Any]]:
    """Return the types in the first `entry_count` entries of Numba's registry, by object id."""
    index: dict[int, list[Any]] = {}
    for value, function_type in templates.builtin_registry.globals[:entry_count]:
        index.setdefault(id(value), []).append(function_type)
    return index


def _find_overload_templates(function: Any) -> list[Any]:
    registry_index = _index_registry(len(templates.builtin_registry.globals))
    return [
        template
        for function_type in registry_index.get(id(function), ())
        for template in getattr(function_type, "templates", ())
        if hasattr(template, "_overload_func")
    ]


def find_overloads(function: Any) -> list[Any]:
    """Return what `@overload` or `@register_jitable` has registered for `function`."""
    return [template._overload_func for template in _find_overload_templates(function)]


def discard_compiled_overloads(function: Any) -> None:
    """Make Numba compile the overloads of `function` again when a kernel next calls it."""
    for template in _find_overload_templates(function):
        template._impl_cache.clear()


def enable_slp_vectorizer(dispatcher: Any) -> None:
    """Compile `dispatcher` with LLVM's straight-line vectorizer, which Numba leaves off.

    Without fast-math the vectorizer changes no result.
    """
    compile_signature = dispatcher.compile

    @compiler_lock
    def compile_vectorized(signature: Any) -> Any:
        previous, numba.config.SLP_VECTORIZE = numba.config.SLP_VECTORIZE, 1
        try:
            return compile_signature(signature)
        finally:
            numba.config.SLP_VECTORIZE = previous

    dispatcher.compile = compile_vectorized
