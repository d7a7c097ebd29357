"""The Markdown page that compares the papers' values with the measured ones, with a section per figure."""

import re
import textwrap
from pathlib import Path

from wsnsim.errors import InputError, format_list
from wsnsim.experiments.papers.findings import AGREEMENT_RULES, DIFFERS, Reproduction
from wsnsim.plots import output
from wsnsim.scenario.atomic_write import OVERWRITE_HINT, convert_write_errors

FILE_NAME = "table.md"
_TITLE = "# The papers' numbers beside ours"
_PREAMBLE = f"""{_TITLE}

`wsnsim reproduce` wrote this page. hk-N is Fig. N of "Distributed Data Clustering via Opinion
Dynamics", and ensemble-N of "Distributed Ensemble Clustering in Networked Multi-Agent Systems". The
papers' side comes from their text alone: no value was read off their plots.

{AGREEMENT_RULES}
"""


class FindingsTable:
    """The page. Every change is written immediately, so an interrupted command keeps its finished figures."""

    def __init__(self, directory: Path, figure_order: list[str], image_paths: list[Path], force: bool) -> None:
        """Open the page in `directory`, whose sections follow `figure_order`.

        Without `force`, raise `InputError` if the page or one of `image_paths` exists but is not from a reproduction.
        """
        self._path, self._figure_order = directory / FILE_NAME, figure_order
        with convert_write_errors(directory):
            text = self._path.read_text("utf-8-sig", "replace") if self._path.exists() else ""
            existing_names = [path.name for path in (self._path, *image_paths) if path.exists()]
        is_generated = text.startswith(_TITLE)
        if existing_names and not is_generated and not force:
            raise InputError(f"{directory}: holds another {format_list(existing_names, 4)}; {OVERWRITE_HINT}")
        parts = re.split(r"^(?=## ([\w-]+):)", text if is_generated else "", flags=re.MULTILINE)
        self._sections = dict(zip(parts[1::2], parts[2::2], strict=True))
        self._write_page()

    def add_figure(
        self, name: str, reproduction: Reproduction, commands: list[str], image_path: Path, image: bytes
    ) -> None:
        """Write `image` to `image_path`, and replace the section `name` with `reproduction` and its `commands`."""
        rows = [
            ("", "The paper", "Ours", "Verdict"),
            ("---",) * 4,
            *(
                finding._replace(agreement=f"**{DIFFERS}**") if finding.agreement == DIFFERS else finding
                for finding in reproduction.findings
            ),
        ]
        blocks = [
            f"## {name}: {reproduction.title}",
            f"{'!' * (image_path.suffix != '.pdf')}[{reproduction.title}]({image_path.name})",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            textwrap.fill(reproduction.note, 100, break_on_hyphens=False),
            "\n".join(["```sh", *commands, "```"]),
        ]
        self._sections[name] = "\n\n".join(filter(None, blocks))
        with convert_write_errors(self._path.parent):
            output.write_atomically(image, image_path)
        self._write_page()

    def add_missing_figure(self, name: str, file_names: list[str]) -> None:
        """Record that the figure `name` needs `file_names`, unless it has a section already."""
        self._sections.setdefault(name, f"## {name}: not made\n\nIt needs {' and '.join(file_names)}.")
        self._write_page()

    def _write_page(self) -> None:
        blocks = [_PREAMBLE, *(self._sections[name] for name in self._figure_order if name in self._sections)]
        with convert_write_errors(self._path.parent):
            output.write_atomically(("\n\n".join(map(str.strip, blocks)) + "\n").encode(), self._path)
