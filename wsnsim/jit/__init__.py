"""Compilation, caching and parallel execution of Numba kernels. Importing this package loads Numba."""

from wsnsim.jit.intrinsics import compare_and_increment, load_acquire, load_bytes, load_pairs, load_scalar
from wsnsim.jit.kernels import (
    compile_helper,
    compile_kernel,
    compile_setup_kernel,
    refresh_callees,
    refresh_kernels,
    specialize_kernel,
)
from wsnsim.jit.numba_internals import CompileError, notify_on_compile
from wsnsim.jit.parallel import get_thread_count, run_in_parallel
from wsnsim.jit.pointers import KernelInterface, get_pointer
from wsnsim.jit.storage import is_cache_writable

__all__ = [
    "CompileError",
    "KernelInterface",
    "compare_and_increment",
    "compile_helper",
    "compile_kernel",
    "compile_setup_kernel",
    "get_pointer",
    "get_thread_count",
    "is_cache_writable",
    "load_acquire",
    "load_bytes",
    "load_pairs",
    "load_scalar",
    "notify_on_compile",
    "refresh_callees",
    "refresh_kernels",
    "run_in_parallel",
    "specialize_kernel",
]
