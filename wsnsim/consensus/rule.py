"""Update rules: the operations of one sensor on one vector element in one round.

The four functions are scalar Python. The round kernel inlines them and the reference engine calls them, so a rule is
written once. In each round a sensor

1. broadcasts `send(value, memory)`;
2. sets `accumulator = begin(value)`;
3. for each neighbor in order of id, sets
   `accumulator, link_state = hear(accumulator, value, neighbor_value, weight, received, link_state)`, where `received`
   is 1, or 0 if the frame was lost and `neighbor_value` must be ignored;
4. sets `value, memory = update(value, memory, accumulator, outgoing_weight, gain)`, where `outgoing_weight` is the sum
   of the weights of its outgoing links, and `gain` is planned for the round.

`memory` and `link_state` start at 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Pair = tuple[float, float]


def send_value(value: float, memory: float) -> float:
    return value


def begin_with_zero(value: float) -> float:
    return 0.0


@dataclass(frozen=True)
class Rule:
    """The functions of a rule. Each keyword of `wsnsim.update_rule` is the name of a field."""

    hear: Callable[..., tuple[Any, float]]
    update: Callable[..., Pair]
    send: Callable[[float, float], float] = send_value
    begin: Callable[[float], Any] = begin_with_zero
    is_weighted: bool = False
    """Whether a link of weight 0 has no effect, which lets the kernel omit a branch."""
    remembers_links: bool = False
    """Whether `link_state` persists between rounds. It takes one float per link and element."""
    has_denominators: bool = False
    """Whether each frame includes a denominator, which follows the same rule."""


def _begin_with_value(value: float) -> float:
    return value


def _take_maximum(
    accumulator: float, value: float, neighbor_value: float, weight: float, received: float, link_state: float
) -> Pair:
    return max(accumulator, neighbor_value if received else value), link_state


def _keep_accumulator(value: float, memory: float, accumulator: float, outgoing_weight: float, gain: float) -> Pair:
    return accumulator, memory


MAXIMUM = Rule(_take_maximum, _keep_accumulator, begin=_begin_with_value)
"""Max-consensus: eq. (12) of "Distributed Data Clustering via Opinion Dynamics"."""
