"""Registration of user-defined update rules: `wsnsim.update_rule`."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from pydantic import create_model

from wsnsim.consensus.rule import Pair, Rule, begin_with_zero, send_value
from wsnsim.consensus.update import UPDATES, Update
from wsnsim.errors import InputError

_PARAMETERS = {
    "send": "value, memory",
    "begin": "value",
    "hear": "accumulator, value, neighbor_value, weight, received, link_state",
    "update": "value, memory, accumulator, outgoing_weight, gain",
}


class UserUpdate(Update):
    is_linear: ClassVar[bool] = False


def update_rule(
    name: str,
    *,
    hear: Callable[..., tuple[Any, float]],
    update: Callable[..., Pair],
    send: Callable[[float, float], float] = send_value,
    begin: Callable[[float], Any] = begin_with_zero,
    remembers_links: bool = False,
) -> None:
    """Register an averaging algorithm, which a scenario selects with `consensus: {update: name}`.

    The scalar functions `send`, `begin`, `hear` and `update` are compiled into the round kernel. With
    `remembers_links`, the link state of `hear` persists between rounds. docs/consensus.md describes each function.
    """
    if not issubclass(UPDATES.models.get(name, UserUpdate), UserUpdate):
        raise InputError(f"'{name}' is a built-in update; choose another name")
    rule = Rule(hear, update, send, begin, remembers_links=remembers_links)
    for keyword, parameters in _PARAMETERS.items():
        function = getattr(rule, keyword)
        if not inspect.isfunction(function) or function.__code__.co_argcount != len(parameters.split(",")):
            raise InputError(f"update rule '{name}': {keyword} must be a function of ({parameters})")
    fields: dict[str, Any] = {"kind": (Literal[name], name)}
    model = create_model(name, __base__=UserUpdate, **fields)
    model.rule = rule
    UPDATES.add(model)
