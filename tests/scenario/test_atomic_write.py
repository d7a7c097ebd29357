"""Commands that write single files, when a write fails on the file size limit."""

import resource
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def limit_file_size(max_bytes):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def test_failed_init_leaves_no_truncated_file(cli):
    with limit_file_size(20):
        assert "study: cannot write there: File too large" in cli("init", "study").err
    assert cli("init", "study").status == 0


def test_failed_compare_preserves_existing_table(cli):
    Path("a.yaml").write_text("network: {kind: ring, sensors: 4}\nprotocol: average")
    cli("sweep", "a.yaml", "--vary", "seed=1,2", "--jobs", 1, "--no-plots", "--out", "swept")
    Path("table.csv").write_text("earlier")
    with limit_file_size(20):
        outcome = cli("compare", "swept", "--out", "table.csv", "--force")
    assert outcome.err == "error: table.csv: cannot write there: File too large\n"
    assert Path("table.csv").read_text() == "earlier"
