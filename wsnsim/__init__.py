"""A wireless sensor network simulator for consensus and distributed clustering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsnsim.errors import InputError, NotConvergedWarning, RunError
from wsnsim.results.presenter import Presentable, Presenter

if TYPE_CHECKING:
    from wsnsim import codecs
    from wsnsim.api import load, run
    from wsnsim.consensus.user_rules import update_rule
    from wsnsim.engine.api.sensor import Sensor
    from wsnsim.engine.api.steps import ROUND_INDEX
    from wsnsim.experiments.comparison import compare
    from wsnsim.experiments.data_counts import DataMismatchWarning
    from wsnsim.experiments.runner import FailedRunsWarning, MixedVersionsWarning, sweep
    from wsnsim.protocols.plugins import protocol
    from wsnsim.results.result import Result
    from wsnsim.results.sweep import SweepResult

__all__ = [
    "ROUND_INDEX",
    "DataMismatchWarning",
    "FailedRunsWarning",
    "InputError",
    "MixedVersionsWarning",
    "NotConvergedWarning",
    "Result",
    "RunError",
    "Sensor",
    "SweepResult",
    "codecs",
    "compare",
    "load",
    "protocol",
    "run",
    "sweep",
    "update_rule",
]

# Imported on first use, so that `wsnsim --help` starts quickly.
_DEFINING_MODULES = {
    "run": "api",
    "Sensor": "engine.api.sensor",
    "ROUND_INDEX": "engine.api.steps",
    "protocol": "protocols.plugins",
    "update_rule": "consensus.user_rules",
    "load": "api",
    "sweep": "experiments.runner",
    "FailedRunsWarning": "experiments.runner",
    "MixedVersionsWarning": "experiments.runner",
    "DataMismatchWarning": "experiments.data_counts",
    "compare": "experiments.comparison",
    "SweepResult": "results.sweep",
    "Result": "results.result",
}


def _load_presenter() -> Presenter:
    from wsnsim import plots

    return plots


Presentable.load_presenter = _load_presenter


def __getattr__(name: str) -> Any:
    if name == "codecs":
        return import_module("wsnsim.codecs")
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'wsnsim' has no attribute {name!r}")
    return getattr(import_module(f"wsnsim.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
