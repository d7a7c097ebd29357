"""Unit-disk networks: sensors are linked up to a maximum distance."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wsnsim.network import geodesy
from wsnsim.network.graph import Network
from wsnsim.network.limits import SensorCount
from wsnsim.network.mobility.movement import Movement
from wsnsim.network.mobility.settings import MOBILITY, UNIT_SQUARE, Mobility
from wsnsim.network.node_positions import load_positions, to_metric_points
from wsnsim.network.proximity import ProximityIndex, compute_connectivity_radius, round_radius_up
from wsnsim.network.topology import TOPOLOGIES, Topology
from wsnsim.randomness import Seed
from wsnsim.readers.position_options import NodePositions, PositionsOption
from wsnsim.scenario import make_validation_error


@TOPOLOGIES.add
class Geometric(Topology):
    """Sensors at random or given positions, linked wherever they are within one radius."""

    alternative_keys = (("sensors", "positions"), ("radius", "degree"))

    kind: Literal["geometric"] = "geometric"
    sensors: SensorCount | None = None
    """The number of sensors to scatter uniformly over the unit square."""
    positions: PositionsOption | None = None
    """A list of points or a file of them, in 2-D or 3-D, instead of `sensors`."""
    radius: float | None = Field(None, ge=0)
    """The maximum distance at which two sensors are linked; in meters if they have latitudes."""
    degree: float | None = Field(None, ge=0)
    """The mean number of neighbors, from which the radius follows, instead of `radius`."""
    mobility: Annotated[Mobility, MOBILITY] | None = None
    """How the sensors move. The network need not be connected at any one time, and `degree` applies at time 0."""

    @model_validator(mode="after")
    def _check_alternative_keys(self) -> Self:
        has_trace = self.mobility is not None and self.mobility.provides_sensors
        for key in ("sensors", "positions") * has_trace:
            if getattr(self, key) is not None:
                raise make_validation_error("the mobility trace gives the sensors; leave it out", key)
        if self.mobility and self.disconnected == "largest":
            raise make_validation_error("'largest' needs sensors that do not move; leave it out", "disconnected")
        self.check_key_pairs(self.alternative_keys[has_trace:])
        return self

    @property
    def random(self) -> bool:
        return self.positions is None

    def suggest_connectivity_fix(self, network: Network) -> str:
        assert network.positions is not None
        if self.positions is not None and (nodes := load_positions(self.positions)).is_geographic:
            radius = geodesy.chord_to_arc(compute_connectivity_radius(geodesy.to_cartesian(nodes.points)))
        else:
            radius = compute_connectivity_radius(network.positions)
        suffix = "" if self.degree is None else " instead of degree"
        return f"join them with radius: {round_radius_up(radius)}{suffix}"

    def build_network(self, seed: Seed) -> Network:
        if not self.mobility:
            return super().build_network(seed)
        if not (sensors := self.mobility.load_sensors()):
            nodes = self._draw_nodes(seed.stream("layout", 0))
            sensors = nodes.ids, to_metric_points(nodes)
        movement = Movement(self.mobility, *sensors, seed, UNIT_SQUARE if self.sensors else None)
        positions, radius = movement.create_motion().get_positions(0.0), self.radius
        if radius is None:
            first, second = ProximityIndex(positions).find_closest_pairs(self.degree or 0).T
            radius = float(np.hypot.reduce(positions[first] - positions[second], axis=1).max(initial=0))
        return Network.from_movement(replace(movement, radius=radius), positions)

    def _draw_nodes(self, rng: np.random.Generator) -> NodePositions:
        if self.positions is None:
            return NodePositions(np.arange(self.sensors or 0), rng.random((self.sensors or 0, 2)))
        return load_positions(self.positions)

    def draw(self, rng: np.random.Generator) -> Network:
        nodes = self._draw_nodes(rng)
        index = ProximityIndex(geodesy.to_cartesian(nodes.points) if nodes.is_geographic else nodes.points)
        if self.radius is None:
            pairs = index.find_closest_pairs(self.degree or 0)
        else:
            pairs = index.find_pairs_within(geodesy.arc_to_chord(self.radius) if nodes.is_geographic else self.radius)
        return Network.from_pairs(nodes.ids, pairs, to_metric_points(nodes))
