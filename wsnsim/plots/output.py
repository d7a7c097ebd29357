"""Deterministic rendering of figures, and atomic file output."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from wsnsim.scenario import atomic_write

_SAVEFIG_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


def render(figure: Figure, format: str, dpi: int | None = None) -> bytes:
    """Return `figure` encoded in `format`, at `dpi` or else at the style's resolution."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=dpi, **_SAVEFIG_OPTIONS[format])
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Write `figure` atomically to `path`, in the format given by its suffix."""
    write_atomically(render(figure, path.suffix[1:]), path)


def write_atomically(content: bytes, path: Path) -> None:
    """Write `content` to `path`; on an error, an existing file is left unchanged."""
    with atomic_write.replace_file(path) as temporary_path:
        temporary_path.write_bytes(content)
