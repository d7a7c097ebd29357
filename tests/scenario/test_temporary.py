"""A killed process's temporary directories are removed, and those of a live process are kept."""

import os
import signal
import subprocess
import sys

import pytest

from wsnsim.results.output_directory import OutputDirectory
from wsnsim.scenario import atomic_write, temporary

KILL_WHILE_REPLACING = """
import os, signal, sys
from pathlib import Path
from wsnsim.scenario import temporary

output_directory, remaining = Path(sys.argv[1]), int(sys.argv[2])

def replace_until_killed(source, target):
    global remaining
    if not remaining:
        os.kill(os.getpid(), signal.SIGKILL)
    os.replace(source, target)
    remaining -= 1
    if target == output_directory / "summary.json":
        os.kill(os.getpid(), signal.SIGKILL)

with temporary.create_temporary_directory(output_directory) as directory:
    names = "summary.json", "sensors.csv"
    for name in names:
        (directory / name).write_text("new")
    moves = [(output_directory / name, directory / "old" / name) for name in names]
    moves += [(directory / name, output_directory / name) for name in reversed(names)]
    Path.replace = replace_until_killed
    temporary.move_files(moves, directory)
"""


def kill_while_replacing(output_directory, rename_count):
    for name in ("summary.json", "sensors.csv"):
        (output_directory / name).write_text("old")
    command = [sys.executable, "-c", KILL_WHILE_REPLACING, output_directory, str(rename_count)]
    assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL
    [abandoned] = output_directory.glob(".wsnsim-*")
    return abandoned


@pytest.mark.parametrize(("rename_count", "expected"), [(0, "old"), (1, "old"), (3, "old"), (4, "old"), (5, "new")])
def test_later_run_restores_one_complete_result(tmp_path, rename_count, expected):
    kill_while_replacing(tmp_path, rename_count)
    OutputDirectory(tmp_path, force=True).check_writable({}, {}, None)
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"summary.json": expected, "sensors.csv": expected}


def test_directory_of_another_host_is_removed_after_a_day(tmp_path):
    abandoned = kill_while_replacing(tmp_path, 0)
    (abandoned / "host").write_text("another-host")
    temporary.remove_abandoned_directories(tmp_path)
    assert abandoned.exists()
    os.utime(abandoned, (0, 0))
    temporary.remove_abandoned_directories(tmp_path)
    assert not abandoned.exists()


def test_live_directory_and_other_hidden_files_are_kept(tmp_path):
    (tmp_path / ".wsnsim-notes").mkdir()
    with atomic_write.replace_file(tmp_path / "plot.png") as staged:
        staged.write_text("data")
        for directory in tmp_path.iterdir():
            os.utime(directory, (0, 0))
        temporary.remove_abandoned_directories(tmp_path)
        assert staged.read_text() == "data"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".wsnsim-notes", "plot.png"]
