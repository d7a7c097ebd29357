import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

from wsnsim.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["auto", "events"])
def engine(request):
    return request.param


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Return a function that runs the CLI in this process, in an empty directory, and returns status, out and err."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["wsnsim", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_cli
