"""Ratio consensus with running totals.

A sensor holds numerators and a denominator, and broadcasts the running total of each (`memory`).
A receiver adds the increase of a total since its previous reception (`link_state`). A loss therefore only delays
mass, and the next reception cancels the noise of the previous one.
"""

from typing import ClassVar, Literal

from wsnsim.consensus.rule import Pair, Rule
from wsnsim.consensus.update import UPDATES, Update
from wsnsim.consensus.updates.plain import Plain


def send_total(value: float, memory: float) -> float:
    return memory + value


def add_increase(
    accumulator: float, value: float, neighbor_value: float, weight: float, received: float, link_state: float
) -> Pair:
    increase = (neighbor_value - link_state) * received
    return accumulator + weight * increase, link_state + increase


def transfer_mass(value: float, memory: float, accumulator: float, outgoing_weight: float, gain: float) -> Pair:
    # Subtract the actual increase of the total, so that rounding in a large total loses no mass.
    total = memory + value
    return value - outgoing_weight * (total - memory) + accumulator, total


@UPDATES.add
class Ratio(Update):
    """Exact under loss, and stable under noise, at the cost of one more value in each frame."""

    kind: Literal["ratio"] = "ratio"
    rule: ClassVar[Rule] = Rule(
        add_increase, transfer_mass, send_total, is_weighted=True, remembers_links=True, has_denominators=True
    )
    ideal_radio_rule: ClassVar[Rule | None] = Plain.rule
    is_robust: ClassVar[bool] = True
