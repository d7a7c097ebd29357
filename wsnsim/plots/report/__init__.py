"""`report.html`: a self-contained page with a result's settings, figures and tables."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from wsnsim.plots.report.contents import describe_run, describe_sweep
from wsnsim.plots.report.replay import build_replay
from wsnsim.results.result import Result
from wsnsim.results.sweep import SweepResult


def render_report(result: Result | SweepResult, png_paths: Sequence[Path]) -> bytes:
    """Return the UTF-8 HTML report of `result`, with the figures at `png_paths` embedded."""
    figures = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in png_paths}
    replay = build_replay(result) if isinstance(result, Result) else None
    return _render_template("page.html", result, figures=figures, replay=replay).encode(errors="backslashreplace")


def render_summary(result: Result | SweepResult) -> str:
    """Return an HTML fragment with the status, warnings and summary table of `result`."""
    return _render_template("summary.html", result)


def _render_template(name: str, result: Result | SweepResult, **variables: object) -> str:
    """Return the template `name` filled with the escaped contents of `result`, and with `variables`."""
    contents = describe_sweep(result) if isinstance(result, SweepResult) else describe_run(result)
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(name).render(contents._asdict(), **variables)
