"""The command-line interface. Each command defers its imports, so that `--help` starts quickly."""

import atexit
import gc
import io
import sys

from wsnsim.cli import commands, reproduce, sweeps
from wsnsim.cli.console import escape_unprintable, print_line
from wsnsim.errors import InputError, RunError

commands.app.command("sweep")(sweeps.run_sweep)
commands.app.command("compare")(sweeps.compare_sweep)
commands.app.command("reproduce")(reproduce.reproduce_papers)


def main() -> None:
    """Run the command in `sys.argv`, and exit with 0 on success, 1 if a run failed, or 2 for invalid input."""
    # The garbage collector would traverse the libraries' objects many times during import, and again at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands.app(prog_name="wsnsim")
    except (InputError, RunError) as error:
        for line in str(error).splitlines():
            print_line(f"error: {line}", sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        sys.exit(f"error: {escape_unprintable(str(error))}")
    except MemoryError:
        sys.exit("error: out of memory; `wsnsim check` estimates what a scenario needs")
