"""The command that reproduces the papers' figures."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wsnsim.cli import console
from wsnsim.cli.commands import ForceOption, FormatOption, JobsOption, handle_interrupt

_FIGURES_HELP = "hk-2 to hk-7, ensemble-1, -2 and -5 to -9, or a paper: hk, ensemble. Default: all."
_DATA_HELP = "The directory that contains the Corel 5k files, directly or in corel5k/."


def reproduce_papers(
    figures: Annotated[list[str] | None, typer.Argument(metavar="FIGURE", help=_FIGURES_HELP)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path("results/papers"),
    data_dir: Annotated[Path, typer.Option(metavar="DIR", help=_DATA_HELP)] = Path(),
    jobs: JobsOption = None,
    format: FormatOption = "png",
    force: ForceOption = False,
) -> None:
    """Reproduce the two papers' figures, with a table of published and measured values."""
    agreement_counts: Counter[str] = Counter()
    with handle_interrupt("finished figures are kept, and the same command resumes the sweeps"):
        from wsnsim.cli import sweep_console
        from wsnsim.experiments import papers

        names = papers.select_figures(figures or ())
        with sweep_console.show_sweep_progress() as listener:
            for name, outcome in papers.reproduce_figures(
                names, out, data_dir, listener, jobs=jobs, format=format, force=force
            ):
                if isinstance(outcome, papers.MissingDataError):
                    console.print_warning(
                        f"{name} not made: {outcome}; "
                        "pass their directory as --data-dir; docs/papers.md has their source"
                    )
                    continue
                console.print_line(f"{name}: {outcome.title}")
                for description, published, measured, agreement in outcome.findings:
                    suffix = f" (paper: {published})" if agreement else ""
                    console.print_line(f"  {agreement:<9}  {description}: {measured}{suffix}")
                    agreement_counts[agreement] += bool(agreement)
                sys.stdout.flush()
    summary = ", ".join(f"{agreement} {count}" for agreement, count in (+agreement_counts).most_common())
    console.print_rows("Done", [("verdicts", summary or "none"), ("table", str(out / papers.table.FILE_NAME))])
