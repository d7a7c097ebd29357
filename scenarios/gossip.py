"""Randomised gossip (Boyd, Ghosh, Prabhakar and Shah, 2006), a protocol without rounds.

At random times a sensor averages with one neighbour. Each side stores its net flow
to the other, and includes it in every message, so the sum of all values survives lost and
crossing messages (as in flow updating, by Jesus, Baquero and Almeida).
"""

import wsnsim

HELLO, REQUEST, REPLY = range(3)


@wsnsim.protocol("gossip")
def average_by_gossip(sensor, period_s: float = 1.0, duration_s: float = 300.0):
    reading = float(sensor.reading[0])
    flows = {}  # The net flow to each neighbour.
    deadline_s = sensor.rng.exponential(period_s)
    while sensor.now < duration_s:
        sensor.report(reading - sum(flows.values()))
        message = yield from sensor.receive(timeout=min(deadline_s, duration_s) - sensor.now)
        if message is None:
            deadline_s = sensor.now + sensor.rng.exponential(period_s)
            if not flows or sensor.rng.random() < 0.05:
                yield from sensor.send((HELLO, 0.0, 0.0))
                continue
            peer, kind = list(flows)[sensor.rng.integers(len(flows))], REQUEST
        else:
            peer, (kind, peer_value, peer_flow) = message.sender, message.payload
            if kind == HELLO:
                flows.setdefault(peer, 0.0)
                continue
            flows[peer] = -peer_flow
            if kind == REPLY:
                continue
            flows[peer] += (reading - sum(flows.values()) - peer_value) / 2
            kind = REPLY
        yield from sensor.send((kind, reading - sum(flows.values()), flows[peer]), to=peer)
    return reading - sum(flows.values())
