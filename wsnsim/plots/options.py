"""The options of `result.plot` and `sweep.plot` that all plots share: the target axes, labels, title and footnote."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from pydantic import BaseModel, Field, FiniteFloat, StrictBool, StrictInt, ValidationError

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import style

type _Limits = tuple[FiniteFloat | None, FiniteFloat | None]
type _Inches = Annotated[FiniteFloat, Field(gt=0)]
_FOOTNOTE_CHARACTERS_PER_IN = 18


class PlotOptions(BaseModel):
    """None keeps the plot's own choice."""

    panel: StrictInt | str | None = None
    """The only panel to draw: its index from 0, or its letter."""
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: _Limits | None = None
    ylim: _Limits | None = None
    legend: bool = True
    notes: StrictBool | str = True
    """Whether to print the footnote, or the text that replaces it."""
    figsize: tuple[_Inches, _Inches] | None = None


def build_plot(
    builders: Mapping[str, Callable[..., Figure | None]], name: str, ax: Axes | None, keywords: Mapping[str, Any]
) -> Figure:
    """Return the figure that `builders[name]` builds, or that of `ax` after drawing one panel into `ax`.

    `keywords` are the fields of `PlotOptions` and the parameters of the builder. Raises `InputError` for any other, and
    if the builder returns None.
    """
    if name not in builders:
        raise InputError(f"unknown plot '{name}'; {format_suggestion(str(name), builders)}")
    if not isinstance(ax, Axes | None):
        raise InputError(f"plot '{name}': ax must be one Matplotlib Axes, not {type(ax).__name__}")
    options, arguments = _parse_keywords(name, builders[name], keywords)
    if ax and options.figsize:
        raise InputError(f"plot '{name}': figsize cannot be combined with ax; set the size of the figure of ax")
    target = style.PanelTarget(ax, options.panel) if ax or options.panel is not None else None
    # The caller's axes follow the caller's Matplotlib settings.
    with np.errstate(all="ignore") if ax else style.applied():
        with style.redirect_panel(target) if target else nullcontext():
            figure = builders[name](**arguments)
        if figure is None:
            raise InputError(f"plot '{name}' does not apply to this result; docs/plots.md says what each plot needs")
        if target:
            figure = _annotate_panel(figure, target.get_axes(), options)
        else:
            _annotate_figure(figure, options)
        if options.figsize:
            figure.set_size_inches(options.figsize)
        if not ax:
            figure.draw_without_rendering()  # Ticks are created on the first draw, with the settings active then.
    return figure


def _parse_keywords(
    name: str, builder: Callable[..., Any], keywords: Mapping[str, Any]
) -> tuple[PlotOptions, dict[str, Any]]:
    """Return the shared options among `keywords`, and the arguments for the `builder` of the plot `name`."""
    parameters = inspect.signature(builder).parameters
    arguments = {key: value for key, value in keywords.items() if key in parameters}
    shared = {key: value for key, value in keywords.items() if key not in parameters}
    for key in shared:
        if key not in PlotOptions.model_fields:
            suggestion = format_suggestion(key, [*parameters, *PlotOptions.model_fields])
            raise InputError(f"plot '{name}': unknown option '{key}'; {suggestion}")
    try:
        return PlotOptions(**shared), arguments
    except ValidationError as error:
        key, cause = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
        raise InputError(f"plot '{name}': {key}={shared[key]!r:.60}: {cause}") from None


def _annotate_figure(figure: Figure, options: PlotOptions) -> None:
    """Apply `options` to all panels of `figure`."""
    axes = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    for ax in axes:
        is_inner_axis = ax is not axes[-1] and ax.get_shared_x_axes().joined(ax, axes[-1])
        _set_axis_options(ax, options.model_copy(update={"xlabel": None}) if is_inner_axis else options)
    if not options.legend:
        figure.legends.clear()
    if options.title and figure.legends:
        # A figure's title and an outside legend would share one margin.
        legend = figure.legends[0]
        legend.set_title(
            "\n".join(filter(None, [options.title, legend.get_title().get_text()])), FontProperties(size=9)
        )
    elif options.title:
        figure.suptitle(options.title, size=9)
    if (footnote := _select_footnote(figure, options)) != figure.get_supxlabel():
        width = (options.figsize or figure.get_size_inches())[0]
        figure.supxlabel(_wrap_footnote(footnote, width), **style.FOOTNOTE_STYLE).set_visible(bool(footnote))


def _annotate_panel(source: Figure, ax: Axes, options: PlotOptions) -> Figure:
    """Give `ax` the legend and footnote of the discarded figure `source`, apply `options`, and return its figure."""
    _set_axis_options(ax, options)
    if options.title is not None:
        ax.set_title(options.title)
    entries: dict[str, Any] = {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    title = ""
    for legend in source.legends:
        entries = {text.get_text(): handle for text, handle in zip(legend.texts, legend.legend_handles, strict=True)}
        title = legend.get_title().get_text()
    if entries and options.legend:
        ax.legend(entries.values(), entries, title=title or None, frameon=True, framealpha=0.8, edgecolor="none")
    figure: Any = ax.get_figure(root=True)
    for previous in [text for text in ax.texts if text.get_gid() == "footnote"]:
        previous.remove()
    if footnote := _select_footnote(source, options):
        text = _wrap_footnote(footnote, ax.bbox.width / figure.dpi)
        has_axis = ax.axison and ax.name != "3d"
        anchor: Any = ("axes fraction", ax.xaxis.label if has_axis else "axes fraction")
        placement: dict[str, Any] = {"ha": "center", "va": "top", "gid": "footnote"}
        ax.annotate(text, (0.5, 0), (0, -4), anchor, "offset points", **placement, **style.FOOTNOTE_STYLE)
    return figure


def _set_axis_options(ax: Axes, options: PlotOptions) -> None:
    ax.set(**options.model_dump(include={"xlabel", "ylabel", "xlim", "ylim"}, exclude_none=True))


def _select_footnote(figure: Figure, options: PlotOptions) -> str:
    return figure.get_supxlabel() if options.notes is True else options.notes or ""


def _wrap_footnote(text: str, width_in: float) -> str:
    return textwrap.fill(text, max(20, int(_FOOTNOTE_CHARACTERS_PER_IN * width_in)))
