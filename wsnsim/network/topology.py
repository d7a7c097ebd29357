"""The base model of the `network` section, and the handling of disconnected networks."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from wsnsim.errors import InputError, format_list
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.readers.inline import NameOrNumber
from wsnsim.scenario import Registry, Section, make_validation_error

MAX_DRAWS = 200
_MAX_DRAWN_ELEMENTS = 10_000_000
"""The limit on sensors plus links, summed over the draws of one network."""
_MAX_LISTED_COMPONENTS = 4


class Topology(Section):
    """The settings from which a network is generated. A subclass implements `draw`."""

    alternative_keys: ClassVar[tuple[tuple[str, str], ...]] = ()
    """The pairs of keys of which exactly one must be set."""

    kind: str
    """The topology of the network."""
    disconnected: Literal["keep", "largest"] | None = None
    """Run all strongly connected components, or only the largest; by default several are an error."""
    sink: NameOrNumber | None = None
    """The id of the routing tree's root. Default: the lowest id that has a reading."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Network:
        """Return one network of this kind, connected or not, drawn with `rng`."""

    @property
    def random(self) -> bool:
        """Whether another draw gives another network."""
        return False

    def suggest_connectivity_fix(self, network: Network) -> str:
        """Return the change of settings that would connect the components of `network`."""
        return "add links between them"

    def build_network(self, seed: Seed) -> Network:
        """Return the network for `seed`, with all its components.

        Unless `disconnected` is set, a random network is redrawn until it is connected, and `InputError` is raised if
        no draw is.
        """
        first = self.draw(seed.stream("layout", 0))
        if self.disconnected or first.is_connected:
            return first
        draw_count = (
            min(MAX_DRAWS, _MAX_DRAWN_ELEMENTS // (first.sensor_count + first.link_count)) if self.random else 1
        )
        for attempt in range(1, draw_count):
            if (network := self.draw(seed.stream("layout", attempt))).is_connected:
                return network
        subject = f"none of {draw_count} draws was connected; the first"
        raise InputError(
            f"{subject if draw_count > 1 else 'the network'} has {_describe_components(first)}. "
            f"To run it, {self.suggest_connectivity_fix(first)}, "
            "or set disconnected to 'largest' or 'keep'",
            key="network",
        )

    def select_participants(self, network: Network) -> np.ndarray | None:
        """Return the ascending indices of the sensors of `network` that run, or None for all."""
        if self.disconnected != "largest":
            return None
        return np.flatnonzero(network.component == _sort_components(network)[0])

    @model_validator(mode="after")
    def _check_alternative_keys(self) -> Self:
        self.check_key_pairs(self.alternative_keys)
        return self

    def check_key_pairs(self, pairs: tuple[tuple[str, str], ...]) -> None:
        """Raise a validation error unless exactly one key of each of `pairs` is set."""
        for first, second in pairs:
            if getattr(self, first) is None and getattr(self, second) is None:
                raise make_validation_error(f"needs {first} or {second}")
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise make_validation_error(f"give {first} or {second}, not both", second)


TOPOLOGIES = Registry[Topology]("wsnsim.network")


def _sort_components(network: Network) -> np.ndarray:
    """Return the component labels of `network` by descending size, and then by lowest id."""
    _, first_indices, sizes = np.unique(network.component, return_index=True, return_counts=True)
    return np.lexsort((first_indices, -sizes))


def _describe_components(network: Network) -> str:
    labels = _sort_components(network)
    members = [network.ids[network.component == label] for label in labels[:_MAX_LISTED_COMPONENTS]]
    parts = [f"{len(ids):,} sensor{'s' * (len(ids) > 1)} ({format_list(ids, 5)})" for ids in members]
    if len(labels) > len(parts):
        parts.append(f"and {len(labels) - len(parts):,} more")
    noun = "components" if network.is_symmetric else "strongly connected components"
    return f"{len(labels):,} {noun}: {'; '.join(parts)}"
