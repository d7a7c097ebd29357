"""Console output: escaping, units, and the summary and estimate of a single run."""

import math
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from wsnsim.results.result import Result
    from wsnsim.simulation.comparison import MethodEstimate
    from wsnsim.simulation.setup import Setup

type Rows = list[tuple[str, str]]
_SI_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def escape_unprintable(line: str) -> str:
    """Return `line` with its control characters escaped, which prevents terminal escape injection."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def print_line(line: str, file: TextIO | None = None) -> None:
    """Print the escaped `line` to `file`, by default standard output."""
    print(escape_unprintable(line), file=file)


def print_warning(message: str) -> None:
    """Print the warning `message` to standard error."""
    print_line(f"warning: {message}", sys.stderr)


def print_rows(title: str, rows: Rows) -> None:
    """Print `title`, then the (label, value) `rows` in aligned columns."""
    print_line(title)
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        print_line(f"  {label:<{width}}  {value}")


def format_quantity(value: float, unit: str) -> str:
    """Return `value` with three significant digits, an SI prefix and `unit`."""
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -3), 4) if value else 0
    return f"{value / 1000**power:.3g} {_SI_PREFIXES[power]}{unit}"


def format_duration(seconds: float) -> str:
    """Return `seconds` in a unit that suits its magnitude."""
    for unit, unit_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:,.1f} {unit}"
    return format_quantity(seconds, "s")


def _format_metric(value: Any) -> str:
    if value is None:
        return "not finite"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def format_headline(result: Result) -> str:
    """Return the scenario name, the protocol and the convergence status of `result`."""
    status = result.convergence_status.replace("not converged", "NOT converged")
    return f"{result.scenario['name']}: {result.scenario['protocol']['kind']}, {status}"


def _format_inputs(sensor_count: int, link_count: int, counts: Mapping[str, Any]) -> Rows:
    """Return the rows for `sensor_count`, `link_count` and the `DATA_COUNTS` in `counts`, which format 1 lacks."""
    from wsnsim.results.result import DATA_COUNTS

    parts = [f"{label}: {counts[name]:,}" for name, label in DATA_COUNTS.items() if name in counts]
    network_row = ("network", f"{sensor_count:,} sensors, {link_count:,} links")
    return [network_row, ("data", ", ".join(parts))] if parts else [network_row]


def format_summary(result: Result) -> Rows:
    """Return the rows that `wsnsim run` prints for `result`."""
    summary = result.summary
    rows = _format_inputs(summary["sensors"], summary["links"], summary)
    rows += [(name, _format_metric(value)) for name, value in summary["metrics"].items()]
    if "assumptions" in summary:
        rows.append(("assumptions", ", ".join(summary["assumptions"]) or "none"))
    if (truncated_s := summary.get("trace_truncated_s")) is not None:
        rows.append(("trace", f"truncated at {format_duration(truncated_s)}; raise record.max_trace_rows for more"))
    if not summary["rounds"]:
        return rows
    lifetime_s = summary.get("projected_lifetime_s")
    reception_count = summary["frames_lost"] + summary["frames_received"]
    loss_text = f", {summary['frames_lost'] / reception_count:.1%} lost" if summary["frames_lost"] else ""
    traffic = f"{summary['messages_sent']:,} messages, {summary['frames_sent']:,} frames{loss_text}"
    return [
        *rows,
        ("rounds", f"{summary['rounds']:,}"),
        ("traffic", f"{traffic}, {format_quantity(summary['bytes_sent'], 'B')} on air"),
        ("radio", f"{format_duration(summary['time_s'])}, {format_quantity(summary['energy_j'], 'J')}"),
        *(
            [("lifetime", format_duration(lifetime_s) + ", projected" * (not summary["lifetime_s"]))]
            if lifetime_s
            else []
        ),
        ("simulated in", format_duration(result.provenance["wall_time_s"])),
    ]


def format_estimate(setup: Setup) -> Rows:
    """Return the rows that `wsnsim check` prints for `setup`."""
    from wsnsim.protocols.plugins import Plugin
    from wsnsim.simulation.comparison import compare_methods
    from wsnsim.simulation.estimate import count_averaging_rounds, estimate_run

    network, plan, workload = setup.network, setup.plan, setup.workload
    rows = _format_inputs(network.sensor_count, network.link_count, setup.readings.summary_counts)
    protocol, estimate = setup.scenario.protocol, None if workload is None else estimate_run(setup)
    if workload is None or estimate is None:
        source = "the calls of a user-defined protocol" if isinstance(protocol, Plugin) else "this protocol's traffic"
        rows.append(("rounds", f"unknown: only a run shows {source}"))
    else:
        volume = format_quantity(estimate.bytes_sent, "B")
        if rounds := count_averaging_rounds(plan, workload):
            qualifier = "" if plan.settings.stop == "planned" else "about "
            rows.append(("each average", f"{qualifier}{rounds:,} rounds"))
        if estimate.rounds:
            rows.append(("rounds", f"about {estimate.rounds:,}"))
            rows.append(("traffic", f"about {estimate.messages_sent:,} messages, {volume} on air"))
        else:
            rows.append(("rounds", "none: nothing is sent"))
        rows.append(("run time", f"about {format_duration(estimate.run_time_s)}, without plots"))
    rows.append(("memory", f"about {format_quantity(setup.memory_bytes, 'B')}"))
    rows += protocol.list_hints(setup.readings.exclude_relays())
    return rows + _format_methods(protocol, compare_methods(setup, estimate))


def _format_methods(protocol: Any, estimates: list[MethodEstimate]) -> Rows:
    """Return a table of the `estimates` of the methods of `protocol`, or no rows if there are none."""
    template = "{:>10}  {:>10}  {:>10}"
    rows = [("method", template.format("on air", "time", "energy") + "  (estimates)")] if estimates else []
    for method, estimate, text in estimates:
        if estimate:
            volume, energy = format_quantity(estimate.bytes_sent, "B"), format_quantity(estimate.energy_j, "J")
            text = template.format(volume, format_duration(estimate.time_s), energy)
            if period_s := getattr(protocol, "period_s", None):
                text += f"  {format_duration(estimate.period_time_s)} in each period"
                text += ", so periods are skipped" * (estimate.period_time_s > period_s)
        rows.append((f"{'*' if method == protocol.method else ' '} {method}", text))
    return rows


def format_cheaper_method(setup: Setup, result: Result) -> Rows:
    """Return a row that names a method for `setup` with far less traffic than `result`, or no row."""
    from wsnsim.simulation.comparison import find_cheaper_method

    if not (cheaper := find_cheaper_method(setup, bytes_sent := result.summary["bytes_sent"])):
        return []
    method, estimate = cheaper
    volume, factor = format_quantity(estimate.bytes_sent, "B"), float(f"{bytes_sent / estimate.bytes_sent:.2g}")
    return [("cheaper", f"--set protocol.method={method} would send about {volume}, {factor:,.0f} times less")]
