"""A user-defined update rule: the mean of the received values, without the lowest and the highest."""

import math

import wsnsim


def begin(value):
    return 0.0, 0.0, math.inf, -math.inf


def accumulate(accumulator, value, neighbor_value, weight, received, link_state):
    total, count, low, high = accumulator
    low = min(low, neighbor_value if received else low)
    high = max(high, neighbor_value if received else high)
    return (total + received * neighbor_value, count + received, low, high), link_state


def update(value, memory, accumulator, outgoing_weight, gain):
    total, count, low, high = accumulator
    trimmed = (value + total - low - high) / max(count - 1, 1.0)
    return value if count < 3 else trimmed, memory


wsnsim.update_rule("trimmed", begin=begin, hear=accumulate, update=update)
