"""The papers' averaging, x(t + 1) = W x(t). A lost message's weight stays with the receiver."""

from typing import ClassVar, Literal

from wsnsim.consensus.rule import Pair, Rule
from wsnsim.consensus.update import UPDATES, Update


def add_difference(
    accumulator: float, value: float, neighbor_value: float, weight: float, received: float, link_state: float
) -> Pair:
    return accumulator + weight * received * (neighbor_value - value), link_state


def apply_increment(value: float, memory: float, accumulator: float, outgoing_weight: float, gain: float) -> Pair:
    # `memory` carries the rounding error of each sum, so that a large offset loses no increment.
    increment = accumulator + memory
    total = value + increment
    return total, increment - (total - value)


@UPDATES.add
class Plain(Update):
    """Exact on a perfect radio. Under loss or noise the sensors converge to a biased value."""

    kind: Literal["plain"] = "plain"
    rule: ClassVar[Rule] = Rule(add_difference, apply_increment, is_weighted=True)
