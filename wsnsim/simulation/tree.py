"""What is known of a scenario's routing tree before the run: its sink, whether it exists, and its cost."""

from collections.abc import Sequence

from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.costs import TreeCallEstimate, TreeCost, estimate_tree_cost
from wsnsim.engine.api.routing.settings import configure_tree, survey_links
from wsnsim.errors import InputError, TreeError, format_list
from wsnsim.radio.channel import Channel
from wsnsim.radio.energy import RADIO_STATES
from wsnsim.simulation.methods import get_method_key
from wsnsim.simulation.scenario import Scenario


def find_sink(scenario: Scenario, readings: Readings) -> int:
    """Return the index in `readings` of the sink of `scenario`. Raises `InputError` if `network.sink` is invalid."""
    if (sink := scenario.network.sink) is None:
        return int(readings.has_reading.argmax())
    ids = list(map(str, readings.ids.tolist()))
    if str(sink) not in ids:
        raise InputError(f"the network has no sensor {sink}; its ids are {format_list(ids)}", "network.sink")
    if not readings.has_reading[index := ids.index(str(sink))]:
        raise InputError(f"sensor {sink} is a relay: it has no reading, and so runs no program", "network.sink")
    return index


def check_tree(scenario: Scenario, channel: Channel, readings: Readings) -> None:
    """Raise `InputError` if the sink of `scenario` is invalid, or its protocol needs a tree that `channel` lacks."""
    sink = find_sink(scenario, readings)
    if scenario.protocol.uses_tree:
        try:
            survey_links(channel, sink, readings.has_reading)
        except TreeError as error:
            raise InputError(str(error), get_method_key(scenario.protocol)) from None


def estimate_tree_calls(
    calls: Sequence[TreeCallEstimate], scenario: Scenario, channel: Channel, readings: Readings
) -> TreeCost:
    """Return the expected cost of `calls` and of building their tree, for `scenario` with its `channel` and `readings`.

    Raises `TreeError` if there can be no tree.
    """
    sink = find_sink(scenario, readings)
    survey = survey_links(channel, sink, readings.has_reading)
    settings = configure_tree(channel, survey, sink, int(readings.has_reading.sum()))
    listen_w = float(channel.radio.chip_model.watts[RADIO_STATES.index("listen")])
    return estimate_tree_cost(calls, survey, settings, listen_w)
