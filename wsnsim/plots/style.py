"""The sizes, fonts, colors and annotations that all figures share. Independent of results."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from wsnsim.errors import InputError

COLUMN_WIDTH_IN = 3.5
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288")
"""Six colors of Okabe and Ito's color-blind-safe palette, and Tol's indigo."""
MARKERS = ("o", "s", "^", "D", "v", "p", "<", ">")
STYLE_COUNT = len(COLOURS) * len(MARKERS)
"""The number of distinct series styles; the two lengths are coprime."""
GRAY, LIGHT_GRAY = "#555555", "#BBBBBB"
FOOTNOTE_STYLE: dict[str, Any] = {"fontsize": 7, "color": GRAY}
_MIN_RASTERIZED_ELEMENTS = 3_000
_NOTEBOOK_DPI = 260

_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Droid Sans Fallback",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
_RC_PARAMS = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "savefig.dpi": 300,
    "agg.path.chunksize": 10_000,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "wsnsim",
}


@contextmanager
def applied() -> Iterator[None]:
    """Apply wsnsim's Matplotlib settings inside the block, and restore the caller's afterwards."""
    installed = set(fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
    settings: Any = ["default", _RC_PARAMS | {"font.family": fonts}]
    with matplotlib.style.context(settings), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def get_series_style(index: int) -> dict[str, Any]:
    """Return the color and marker of series `index`, as Matplotlib keyword arguments."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def should_rasterize(element_count: int) -> bool:
    """Return whether a PDF or SVG stores a layer of `element_count` markers or lines as a bitmap."""
    return element_count >= _MIN_RASTERIZED_ELEMENTS


class StyledFigure(Figure):
    """A figure that is saved with wsnsim's settings, and that a notebook displays without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with applied():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Return the PNG and its display width, which is half its width in pixels."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return buffer.getvalue(), {"width": round(self.get_figwidth() * _NOTEBOOK_DPI / 2)}


def create_figure(height_in: float, width_in: float = COLUMN_WIDTH_IN) -> Figure:
    """Return an empty figure of `width_in` by `height_in` inches, with constrained layout."""
    return StyledFigure(figsize=(width_in, height_in), layout="constrained")


@dataclass
class PanelTarget:
    """The axes `ax`, or new ones if None, that replace one panel of a figure: `panel`, an index or a letter."""

    ax: Axes | None
    panel: int | str | None
    index: int | None = None
    """The index of the replaced panel, once `substitute_axes` was called."""

    def substitute_axes(self, axes: list[Axes]) -> list[Axes]:
        """Return `axes`, with the target in place of the selected panel."""
        indices = list(range(len(axes)))
        choices = {None: 0} | dict(zip([*indices, *ascii_lowercase[: len(axes)]], 2 * indices, strict=False))
        if self.panel not in choices:
            letters = ", ".join(ascii_lowercase[: len(axes)])
            raise InputError(f"panel={self.panel!r}: this plot has the panels {letters}, with indices from 0")
        self.index = choices[self.panel]
        projection = axes[self.index].name
        self.ax = self.ax or create_figure(2.6).add_subplot(projection=projection)
        if self.ax.name != projection:
            raise InputError(f"this plot needs axes with projection='{projection}', and ax has '{self.ax.name}'")
        return [self.ax if index == self.index else ax for index, ax in enumerate(axes)]

    def get_axes(self) -> Axes:
        """Return the axes that were drawn into."""
        if self.index is None or self.ax is None:
            raise InputError("this plot cannot draw a single panel: its axes do not come from style.panels")
        return self.ax


_panel_target: ContextVar[PanelTarget | None] = ContextVar("panel_target", default=None)


def redirect_panel(target: PanelTarget) -> AbstractContextManager[Any]:
    """Return a context in which `panels` substitutes `target` for one of the axes. The figure is then discarded."""
    return _panel_target.set(target)


def substitute_target(axes: list[Axes]) -> list[Axes]:
    """Return the `axes` of a figure's panels, of which one is replaced inside `redirect_panel`."""
    return target.substitute_axes(axes) if (target := _panel_target.get()) else axes


def panels(heights_in: Sequence[float], sharex: bool = False) -> tuple[Figure, list[Axes]]:
    """Return a figure and its vertically stacked axes, one for each of `heights_in`."""
    figure = create_figure(sum(heights_in) + 0.6)
    grid = figure.subplots(len(heights_in), sharex=sharex, squeeze=False, height_ratios=heights_in)
    return figure, substitute_target(list(grid[:, 0]))


def annotate_figure(
    figure: Figure,
    titles: Sequence[str] = (),
    notes: Sequence[str] = (),
    legend_columns: int = 3,
    panel_notes: Sequence[str] = (),
) -> Figure:
    """Add the panel titles, legend and footnote to `figure`, and return it.

    `titles` are prefixed (a), (b), ..., and omitted if there is only one panel. The legend lists
    each label once, in `legend_columns` columns. The non-empty `panel_notes`, one for each panel,
    and `notes` form the footnote.
    """
    if (target := _panel_target.get()) and target.index is not None:
        panel_notes = panel_notes[target.index : target.index + 1]
    else:
        if len(figure.axes) > 1:
            for letter, ax, title in zip(ascii_lowercase, figure.axes, titles, strict=False):
                ax.set_title(f"({letter}) {title}")
            panel_notes = _merge_panel_notes(panel_notes)
        handles = {
            label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if handles:
            figure.legend(handles.values(), handles, loc="outside upper center", ncols=legend_columns)
    if footnote := " ".join(filter(None, [*panel_notes, *notes])):
        figure.supxlabel(textwrap.fill(footnote, 62), **FOOTNOTE_STYLE)
    return figure


def _merge_panel_notes(panel_notes: Sequence[str]) -> list[str]:
    """Return each distinct one of `panel_notes`, after the letters of its panels unless all panels have it."""
    letters: dict[str, list[str]] = {}
    for letter, note in zip(ascii_lowercase, panel_notes, strict=False):
        letters.setdefault(note, []).append(letter)
    return [f"({', '.join(group)}) {note}" if len(letters) > 1 else note for note, group in letters.items() if note]


def literal(text: object, max_length: int = 24) -> str:
    """Return `text` as one line of at most `max_length` characters, escaped for Matplotlib."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    if len(line) > max_length:
        line = f"{line[: max_length // 2]}…{line[-((max_length - 1) // 2) :]}"
    # A legend omits labels that begin with an underscore.
    return (" " if line.startswith("_") else "") + line.replace("$", r"\$")
