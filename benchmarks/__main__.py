"""Run the named benchmark cases, or all. A case is a module of this package that defines `generate_rows()`."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

CASES = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def generate_rows(" in path.read_text()
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"unknown case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if len(cases := sys.argv[1:] or CASES) > 1:
        # One process per case, because peak memory is a per-process maximum.
        exit_codes = [subprocess.call([sys.executable, "-m", "benchmarks", case]) for case in cases]
        sys.exit(any(exit_codes))
    module = import_module(f"benchmarks.{cases[0]}")
    print(f"\n{cases[0]}: {module.__doc__}", flush=True)
    for row in module.generate_rows():
        print(f"  {row}", flush=True)
