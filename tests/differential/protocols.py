"""User protocols that exercise `exchange`, `average`, `maximum`, `flood` and `send`."""

import numpy as np

import wsnsim
from tests.differential.reference import compute_token


def compute_mean_deviation(sensor):
    mean = yield from sensor.average(sensor.reading[0])
    deviation = yield from sensor.average(abs(sensor.reading[0] - mean))
    return {"mean": mean, "deviation": deviation}


def flood_median(sensor):
    readings = yield from sensor.flood(sensor.reading)
    token = yield from sensor.maximum(compute_token(sensor.id))
    median = np.median([reading[0] for reading in readings.values()])
    return {"median": median, "count": len(readings), "token": token}


def exchange_tokens(sensor, round_count: int):
    token, count = compute_token(sensor.id), 0
    for _ in range(round_count):
        received = yield from sensor.exchange(token)
        token, count = max([token, *received.values()]), count + len(received)
    return {"token": token, "count": count}


def exchange_then_average(sensor):
    received = yield from sensor.exchange(sensor.reading[0])
    local = max([sensor.reading[0], *received.values()])
    return {"local": local, "mean": (yield from sensor.average(local))}


def send_tokens(sensor, max_delay_s: float):
    token, count = compute_token(sensor.id), 0
    if max_delay_s:
        yield from sensor.sleep(sensor.rng.uniform(0, max_delay_s))
    yield from sensor.send(token)
    while message := (yield from sensor.receive(timeout=0.2)):
        token, count = max(token, message.payload), count + 1
    return {"token": token, "count": count}


def register_protocols():
    """Register each protocol of this module under its `kind` in the scenarios."""
    wsnsim.protocol("mean_deviation")(compute_mean_deviation)
    for function in (flood_median, exchange_tokens, exchange_then_average, send_tokens):
        wsnsim.protocol(function.__name__)(function)
