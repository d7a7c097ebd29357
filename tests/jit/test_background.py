"""A child process compiles a kernel for its parent, and its failure costs the parent only time."""

import os
import subprocess
import sys

import pytest

import wsnsim
from wsnsim.engine.kernel import rounds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux compiles in the background")

# A new process, because one with other threads, such as a worker of pytest-xdist, does not fork.
SCRIPT = """
import multiprocessing, os, numba
from wsnsim import jit
from wsnsim.jit.background import compile_in_background

def run_case(offset, is_called=True, crashes=False, thread_count=2):
    os.environ["OMP_NUM_THREADS"] = str(thread_count)
    kernel, parent_id, compilations = jit.compile_kernel(lambda x: x + offset), os.getpid(), []
    has_started = multiprocessing.get_context("fork").Event()

    def on_compile():
        compilations.append(1)
        has_started.set()
        if crashes and os.getpid() != parent_id:
            os._exit(1)

    forks.clear()
    with jit.notify_on_compile(on_compile), compile_in_background(iter([(kernel, (numba.int64,))])):
        assert not forks or has_started.wait(60)
        assert not is_called or kernel(1) == 1 + offset
    assert not multiprocessing.active_children()
    print(len(forks), len(compilations))

forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
jit.compile_kernel(lambda: 0)()
run_case(1)
run_case(1)
run_case(2, crashes=True)
run_case(3, thread_count=1)
run_case(4, is_called=False)
run_case(4)
"""


def test_child_compiles_only_what_is_missing(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=100
    )
    assert (process.returncode, process.stderr) == (0, "")
    # For each case: the child processes, and the compilations in the parent.
    assert process.stdout.splitlines() == ["1 0", "0 0", "1 1", "0 1", "1 0", "0 0"]


@pytest.mark.parametrize("radio", [{}, {"loss": 0.1}])
def test_round_kernel_is_called_with_its_declared_signature(radio):
    scenario = {"network": {"kind": "ring", "sensors": 5}, "radio": radio, "protocol": "maximum"}
    wsnsim.run(scenario)
    assert rounds.specialize_traversal(is_forged=False, pins_values=False).signatures == [rounds.SIGNATURE]
