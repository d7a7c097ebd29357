"""The in-memory result of one run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wsnsim.results.presenter import Presentable

if TYPE_CHECKING:
    import networkx as nx
    import numpy as np
    from pandas import DataFrame

FORMAT_VERSION = 2
"""The format of result and sweep directories. Every version from 1 to this one can be read."""
DATA_COUNTS = {"rows_skipped": "rows skipped", "sensors_without_reading": "sensors without a reading"}
"""The summary's keys that count unused or missing input data, with their labels."""
_CONVERGENCE_STATUS = {True: "converged", False: "not converged", None: "convergence not evaluated"}
_NON_COUNTER_KEYS = "format_version", "converged", "metrics", "phases", "shortfalls", "inputs", "assumptions", "scale"


@dataclass(frozen=True, repr=False, eq=False)
class Result(Presentable):
    """The return value of `wsnsim.run` and `wsnsim.load`. docs/results.md describes each part."""

    scenario: dict[str, Any]
    summary: dict[str, Any]
    provenance: dict[str, Any]
    sources: Mapping[str, Callable[[], Any]]
    """For each table, a function that returns its columns. A table is built on first use."""
    _table_cache: dict[str, DataFrame] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        status = ", ".join(f"{key}={self.summary[key]}" for key in ("converged", "rounds"))
        return f"Result({self.scenario['name']!r}, {status}, metrics={self.summary['metrics']})"

    @property
    def convergence_status(self) -> str:
        """The summary's three-valued `converged` as text."""
        return _CONVERGENCE_STATUS[self.summary["converged"]]

    @property
    def figures(self) -> dict[str, Any]:
        """The entries of the summary that describe the network and the radio."""
        return {name: value for name, value in self.summary.items() if name not in _NON_COUNTER_KEYS}

    def table(self, name: str) -> DataFrame:
        """Return the table `name`, such as "sensors", which is built once."""
        import pandas as pd

        if name not in self._table_cache:
            self._table_cache[name] = pd.DataFrame(self.sources[name](), copy=False)
        return self._table_cache[name]

    @property
    def sensors(self) -> DataFrame:
        return self.table("sensors")

    @property
    def rounds(self) -> DataFrame:
        return self.table("rounds")

    @property
    def state(self) -> DataFrame:
        return self.table("state")

    @property
    def links(self) -> DataFrame:
        return self.table("links")

    @property
    def steps(self) -> DataFrame | None:
        """The states that sensors reported, such as HK's opinions, step by step."""
        return self._get_optional_table("steps")

    @property
    def logs(self) -> DataFrame | None:
        """The values that sensors gave to `log()`."""
        return self._get_optional_table("logs")

    @property
    def trace(self) -> DataFrame | None:
        """With `record.trace`, a row per frame and intended receiver."""
        return self._get_optional_table("trace")

    @property
    def positions(self) -> DataFrame | None:
        """Under `network.mobility`, the sensors' positions over time."""
        return self._get_optional_table("positions")

    @property
    def periods(self) -> DataFrame | None:
        """Under `protocol.period_s`, the sensors' outputs in each period."""
        return self._get_optional_table("periods")

    @property
    def outages(self) -> DataFrame | None:
        """The outages from which sensors have restarted."""
        return self._get_optional_table("outages")

    @property
    def labels(self) -> DataFrame | None:
        """In ensemble clustering, a row per object and a column of final labels per sensor."""
        return self._get_optional_table("labels")

    @property
    def local_labels(self) -> DataFrame | None:
        """As `labels`, from each sensor's local clustering."""
        return self._get_optional_table("local_labels")

    @cached_property
    def similarity(self) -> np.ndarray | None:
        """The similarity matrices by [sensor, object, object], if `record.similarity` is set."""
        return self.sources["similarity"]() if "similarity" in self.sources else None

    def to_networkx(self) -> nx.DiGraph:
        """Return the network as a graph, which a scenario accepts as its `network`.

        Edges have their `delivery`. Nodes have the columns of `sensors` that are not empty, such as `x` and `y`.
        """
        import networkx as nx

        graph, sensors = nx.DiGraph(), self.sensors.set_index("id").dropna(axis=1, how="all")
        graph.add_nodes_from(sensors.to_dict("index").items())
        graph.add_weighted_edges_from(self.links[["source", "target", "delivery"]].itertuples(index=False), "delivery")
        return graph

    def _get_optional_table(self, name: str) -> DataFrame | None:
        return self.table(name) if name in self.sources else None
