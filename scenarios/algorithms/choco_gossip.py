"""CHOCO-gossip (Koloskova, Stich and Jaggi, 2019): an exact average from compressed messages.

A sensor sends the compressed difference between x and `public_x`, the sum of what it has sent so far.
"""

from typing import Literal

import numpy as np
from live_error import compute_error

import wsnsim
from wsnsim.codecs import Quantizer, RandomK, TopK


def compute_metrics(snapshot):
    error = compute_error(snapshot, lambda readings: readings.mean(axis=0))
    return {"error": error, "converged": error < 1e-6}


@wsnsim.protocol("choco_gossip", metrics=compute_metrics)
def run_choco_gossip(
    sensor,
    codec: Literal["quantizer", "top_k", "random_k"] = "quantizer",
    bits: int = 4,
    element_count: int = 10,
    step_size: float = 1.0,
    round_count: int = 150,
):
    codecs = {"quantizer": Quantizer(bits), "top_k": TopK(element_count)}
    compressor = codecs.get(codec) or RandomK(element_count, unbiased=False)
    x, public_x = sensor.reading, np.zeros_like(sensor.reading)
    correction = np.zeros_like(x)  # The weighted sum of each neighbor's public_x minus this sensor's.
    for _ in range(round_count):
        payload = compressor.encode(x - public_x, sensor.rng)
        increment = compressor.decode(payload)
        public_x += increment
        for sender, received in (yield from sensor.exchange(payload)).items():
            correction += sensor.weights[sender] * (compressor.decode(received) - increment)
        x = x + step_size * correction
        sensor.report(x)
    return x
