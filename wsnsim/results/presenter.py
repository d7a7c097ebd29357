"""The interface through which results are plotted and displayed, without importing the plots layer above them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Presenter(Protocol):
    """What `wsnsim.plots` implements for a run's or a sweep's `result`."""

    def build_plot(self, result: Any, name: str, ax: Axes | None, options: dict[str, Any]) -> Figure: ...

    def render_summary(self, result: Any) -> str: ...


class Presentable:
    """The base class of `Result` and `SweepResult`."""

    load_presenter: ClassVar[Callable[[], Presenter]]
    """Injected by the package's `__init__`, which is above all layers."""

    def plot(self, name: str, ax: Axes | None = None, **options: Any) -> Figure:
        """Return the Matplotlib figure of the plot `name`, such as "convergence". With `ax`, draw one panel into it.

        The `options` of every plot are `panel`, `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, `legend`, `notes` and
        `figsize`. docs/plots.md describes them, and those of single plots.
        """
        return Presentable.load_presenter().build_plot(self, name, ax, options)

    def _repr_html_(self) -> str:
        """Return the summary table that a notebook displays."""
        return Presentable.load_presenter().render_summary(self)
