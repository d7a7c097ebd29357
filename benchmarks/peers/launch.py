"""Peers that run in a subprocess. Each function returns None if its peer is not installed."""

import json
import subprocess
from pathlib import Path

from benchmarks.peers.workload import PeerResult

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = ROOT / ".peers"
NS3_SKIP_MESSAGE = "ns-3 skipped: it needs g++, libns3-dev, libgsl-dev and libsqlite3-dev"


def find_python_peer(name):
    """Return the peer `in_NAME.py`, which runs in the environment that `make bench` sets up for it."""
    environment = ENVIRONMENTS / name
    if not (environment / ".installed").exists():
        return None
    command = [environment / "bin" / "python", "-m", f"benchmarks.peers.in_{name}"]

    def run_peer(workload):
        stdout = subprocess.check_output(command, input=json.dumps(workload), text=True, cwd=ROOT)
        return PeerResult(*json.loads(stdout))

    return run_peer


def build_ns3_program(name, modules, directory):
    """Return the path of `NAME.cc`, compiled into `directory` against the ns-3 `modules`."""
    source, program = Path(__file__).with_name(f"{name}.cc"), Path(directory, name)
    libraries = [f"-lns3-{module}" for module in modules]
    try:
        command = ["g++", "-O2", "-std=c++17", source, "-o", program, *libraries]
        subprocess.run(command, check=True, capture_output=True)
    except FileNotFoundError, subprocess.CalledProcessError:
        return None
    return program


def build_ideal_channel_peer(directory):
    program = build_ns3_program("ideal_channel", ("network", "core"), directory)

    def run_peer(workload):
        lines = [f"{len(workload.values)} {workload.round_count} {workload.loss}"]
        for value, weights in zip(workload.values, workload.weights, strict=True):
            lines += [f"{value} {len(weights)}", *(f"{neighbor} {weight}" for neighbor, weight in weights)]
        stdout = subprocess.check_output(program, input="\n".join(lines), text=True)
        cpu_s, *values = map(float, stdout.split())
        return PeerResult(cpu_s, values)

    return program and run_peer
