"""Run a scenario on both engines, and classify its outcome."""

import signal
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import wsnsim
from tests.differential.properties import check_engines_agree, check_result
from tests.differential.protocols import register_protocols
from tests.differential.scenarios import Scenario, generate_scenario
from wsnsim.errors import DeadlockError

CPU_TIMEOUT_S = 180
"""For one scenario. It includes compiling the kernels with an empty cache."""
MAX_EVENT_COST = 12_000
"""The largest `estimate_event_cost` of a scenario that runs unchanged on the event engine."""
MIN_CONVERGED_FRACTION = 0.9
MAX_REJECTED_FRACTION = 0.08
MIN_COMPARED_FRACTION = 0.97
OUTCOMES = {True: "converged", False: "not converged", None: "not evaluated"}


class CpuTimeout(BaseException):
    """Not an Exception, so that the engine does not report it as a protocol's error."""


@dataclass
class Report:
    """The `outcome` of `scenario`, how its engines were compared, and any violated property."""

    scenario: Scenario
    outcome: str = "failed"
    comparison: str = "compiled engine only"
    violation: str | None = None

    def format_violation(self):
        return f"# scenario {self.scenario.index}: {self.violation}\n{self.scenario.format_yaml()}"


@contextmanager
def limit_cpu_time(timeout_s):
    """Raise CpuTimeout in the body after `timeout_s` seconds of CPU time."""

    def raise_timeout(signal_number, frame):
        raise CpuTimeout(f"no result after {timeout_s} s of CPU time")

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, timeout_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def run_engine(scenario, engine):
    """Return the checked result of `scenario` on `engine`, or the outcome if there is no result."""
    try:
        result = wsnsim.run(scenario.settings | {"engine": engine})
    except wsnsim.InputError:
        return "rejected"
    except DeadlockError:
        return "round limit"
    check_result(scenario, result)
    return result


def estimate_event_cost(result):
    """Return a number proportional to the CPU time of the run of `result` on the event engine."""
    summary = result.summary
    return summary["rounds"] * (summary["sensors"] + 4) + summary["frames_sent"] // 10


def shorten_scenario(scenario):
    """Return `scenario` with fixed, small numbers of rounds, steps and copies."""
    settings = scenario.settings
    consensus = settings.get("consensus", {}) | {"stop": "planned", "rounds": 25}
    consensus.setdefault("spread_rounds", 12)
    protocol = settings["protocol"]
    if protocol["kind"] in ("hk", "kmeans"):
        protocol = protocol | {"copies": 2} | ({"steps": 2} if protocol["kind"] == "hk" else {})
    return replace(scenario, settings=settings | {"consensus": consensus, "protocol": protocol})


def compare_engines(report):
    """Run `report.scenario` on both engines, and set the other fields of `report`."""
    compiled = run_engine(report.scenario, "auto")
    has_result = not isinstance(compiled, str)
    report.outcome = OUTCOMES[compiled.summary["converged"]] if has_result else compiled
    comparison = "both engines"
    if compiled == "round limit" or (has_result and estimate_event_cost(compiled) > MAX_EVENT_COST):
        comparison = "both engines, shortened"
        report.scenario = shorten_scenario(report.scenario)
        compiled = run_engine(report.scenario, "auto")
        if not isinstance(compiled, str) and estimate_event_cost(compiled) > 5 * MAX_EVENT_COST:
            return
    report.comparison = comparison
    events = run_engine(report.scenario, "events")
    if isinstance(compiled, str) or isinstance(events, str):
        assert events == compiled, f"engines, outcome: {compiled} compiled, {events} on events"
    else:
        check_engines_agree(compiled, events)


def run_scenario(index):
    """Return the Report of the scenario with this `index`."""
    register_protocols()
    report = Report(generate_scenario(index))
    with tempfile.TemporaryDirectory() as directory, chdir(directory), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        for name, content in report.scenario.files.items():
            Path(name).write_text(content, encoding="utf-8")
        try:
            with limit_cpu_time(CPU_TIMEOUT_S):
                compare_engines(report)
        except (Exception, CpuTimeout) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            location = f"{Path(frame.filename).name}:{frame.lineno}"
            message = str(error).partition("\n")[0]
            report.outcome = "failed"
            report.violation = f"{type(error).__name__}: {message} ({location})"
    return report


def count_reports(reports):
    """Return the number of `reports` by outcome, by comparison, and with default settings."""
    counts = Counter(report.outcome for report in reports)
    counts.update(report.comparison for report in reports)
    defaults = [report for report in reports if report.scenario.must_converge]
    counts["default settings"] = len(defaults)
    counts["default settings, converged"] = sum(report.outcome == "converged" for report in defaults)
    return counts


def find_coverage_gaps(reports):
    """Return a message for each way in which `reports` could satisfy the properties vacuously."""
    counts, total = count_reports(reports), len(reports)
    conditions = {
        f"under {MIN_CONVERGED_FRACTION:.0%} of the scenarios with default settings converged": (
            counts["default settings, converged"] < MIN_CONVERGED_FRACTION * counts["default settings"]
        ),
        f"over {MAX_REJECTED_FRACTION:.0%} of the scenarios were rejected or reached the round limit": (
            counts["rejected"] + counts["round limit"] > MAX_REJECTED_FRACTION * total
        ),
        f"under {MIN_COMPARED_FRACTION:.0%} of the scenarios ran on both engines": (
            total - counts["compiled engine only"] < MIN_COMPARED_FRACTION * total
        ),
    }
    return [message for message, is_violated in conditions.items() if is_violated]
