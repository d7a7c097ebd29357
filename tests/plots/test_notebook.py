"""The notebook in the manual runs in a real kernel, and displays tables and figures."""

import os

import nbformat
from nbclient import NotebookClient

from tests.helpers import ROOT


def test_notebook_is_stored_without_outputs_and_displays_its_results(tmp_path):
    notebook = nbformat.read(ROOT / "docs/study.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    environment = os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")}
    environment.pop("MPLBACKEND", None)
    NotebookClient(notebook, timeout=300, kernel_name="python3").execute(cwd=tmp_path, env=environment)
    displayed = [set(output.get("data", {})) - {"text/plain"} for cell in cells for output in cell.outputs]
    assert displayed == 2 * [{"text/html"}, {"image/png"}]
    assert (tmp_path / "momentum.pdf").read_bytes().startswith(b"%PDF")
