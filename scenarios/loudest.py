"""A user-defined protocol: every sensor ends with the highest level within `hops` hops of it."""

import wsnsim


@wsnsim.protocol("loudest")
def loudest(sensor, hops: int = 20):
    level = float(sensor.reading[0])
    for _ in range(hops):
        received = yield from sensor.exchange(level)
        level = max([level, *received.values()])
    return level
