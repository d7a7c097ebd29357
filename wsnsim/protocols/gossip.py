"""`method: gossip`: anti-entropy dissemination of all readings, for networks that change.

In each round a sensor broadcasts one frame: which readings of a block of sensors it has, and a few that its neighbors
lacked in the previous round. It needs no neighbor table and no failure detector, and stops by what it receives.
"""

import math
import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from wsnsim.engine.api.sensor import Sensor, Steps
from wsnsim.radio.frames import MAX_PAYLOAD_BYTES, NUMBER_BYTES

BLOCK_SIZE = 128
MAX_SENSOR_COUNT = 2000
_PREFIX, _RANK_BYTES = struct.Struct("<BH"), 2
"""A header has the block and the idle rounds, the block's `known` and `complete` bits, and each reading's rank."""
MAX_IDLE_ROUNDS = 2**16 - 1
_SLEEP_FRACTION = 0.02
"""While sensors wait for contacts or restarts, they sleep between rounds for this fraction of the time so far."""


@dataclass(frozen=True)
class GossipSettings:
    """What is configured on every sensor, in addition to its rank among all `sensor_count`."""

    sensor_count: int
    dimension_count: int
    timeout_rounds: int
    """The rounds without known progress after which a sensor stops, although a reading or confirmation is missing."""
    linger_rounds: int
    """The same once all sensors have confirmed that they have all readings."""
    contact_timeout_s: float = 0.0
    """The time without progress that a timeout needs as well, so that a moving sensor meets others."""
    contact_interval_s: float = math.inf
    """The longest sleep that misses no contact."""
    restart_s: float = 0.0
    restart_round: int = 0
    """The time and the round by which every restart has happened."""
    deadline_s: float = math.inf
    round_period_s: float | None = None

    @property
    def block_count(self) -> int:
        return -(-self.sensor_count // BLOCK_SIZE)

    @cached_property
    def mask_bytes(self) -> int:
        return -(-min(self.sensor_count, BLOCK_SIZE) // 8)

    @cached_property
    def batch_size(self) -> int:
        """The readings in one message."""
        free_bytes = MAX_PAYLOAD_BYTES - _PREFIX.size - 2 * self.mask_bytes
        return max(free_bytes // (_RANK_BYTES + NUMBER_BYTES * self.dimension_count), 1)

    def compute_sleep_s(self, start_s: float, now_s: float) -> float:
        """Return how long all sensors sleep after a round that ends at `now_s`, in a run from `start_s`."""
        if now_s < self.restart_s:
            sleep_s = min(_SLEEP_FRACTION * (now_s - start_s), self.restart_s - now_s)
        else:
            sleep_s = _SLEEP_FRACTION * (now_s - max(start_s, self.restart_s)) * bool(self.contact_timeout_s)
        sleep_s = min(sleep_s, self.contact_interval_s, (self.deadline_s - now_s) / 2)
        return sleep_s - sleep_s % self.round_period_s if self.round_period_s else sleep_s


def gather_readings(sensor: Sensor, rank: int, settings: GossipSettings) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """Return the ascending ranks of the sensors whose readings `sensor` has gathered, and those readings.

    Sets of sensors are integers with a bit for each rank. A sensor is *complete* once it has every reading.
    """
    count, mask_bytes, block_count = settings.sensor_count, settings.mask_bytes, settings.block_count
    everyone, block_mask = (1 << count) - 1, (1 << 8 * mask_bytes) - 1
    values = np.full((count, settings.dimension_count), np.nan)
    values[rank], known, complete, requested = sensor.reading, 1 << rank, 0, 0
    start_s = progress_s = sensor.now
    idle_rounds = round_index = 0
    while True:
        block, ranks = round_index % block_count, _select_ranks(requested, rank, round_index, settings)
        masks = ((bits >> BLOCK_SIZE * block & block_mask).to_bytes(mask_bytes) for bits in (known, complete))
        header = b"".join([_PREFIX.pack(block, idle_rounds), *masks, struct.pack(f"<{len(ranks)}H", *ranks)])
        inbox = yield from sensor.exchange((header, values[ranks]) if ranks else (header, b""))
        previous, requested = (known, complete), 0
        for header, rows in inbox.values():
            neighbor_idle, missing, neighbor_complete, offered, offered_ranks = _parse_header(header, mask_bytes)
            idle_rounds, requested = min(idle_rounds, neighbor_idle), requested | missing
            complete |= neighbor_complete
            if offered & ~known:
                for offered_rank, row in zip(offered_ranks, rows, strict=True):
                    if not known >> offered_rank & 1:
                        values[offered_rank] = row
                known |= offered
        round_index, requested, now_s = round_index + 1, requested & known, sensor.now
        # A confirmation is final only if its sensor cannot restart and lose its readings.
        awaits_restarts = now_s <= settings.restart_s or round_index <= settings.restart_round
        if known == everyone and not awaits_restarts:
            complete |= 1 << rank
        idle_rounds = min(idle_rounds + 1, MAX_IDLE_ROUNDS)
        if awaits_restarts or (known, complete) != previous:
            idle_rounds, progress_s = 0, now_s
        if complete == everyone:
            # It stays a little, to pass the last confirmations to sensors that are out of range now.
            idle_limit, timeout_s = settings.linger_rounds, min(settings.contact_timeout_s, progress_s - start_s)
        else:
            idle_limit, timeout_s = settings.timeout_rounds, settings.contact_timeout_s
        if now_s >= settings.deadline_s or (idle_rounds >= idle_limit and now_s - progress_s >= timeout_s):
            gathered = np.flatnonzero([known >> other & 1 for other in range(count)])
            return gathered, values[gathered]
        if sleep_s := settings.compute_sleep_s(start_s, now_s):
            yield from sensor.sleep(sleep_s)


def _select_ranks(requested: int, rank: int, round_index: int, settings: GossipSettings) -> list[int]:
    """Return a batch of the `requested` ranks, from an offset that differs between sensors and between rounds."""
    ranks: list[int] = []
    if requested:
        count = settings.sensor_count
        offset = hash((rank, round_index)) % count
        rotated = (requested | requested << count) >> offset & (1 << count) - 1
        while rotated and len(ranks) < settings.batch_size:
            ranks.append(((rotated & -rotated).bit_length() - 1 + offset) % count)
            rotated &= rotated - 1
    return ranks


@lru_cache(2 * MAX_SENSOR_COUNT)
def _parse_header(header: bytes, mask_bytes: int) -> tuple[int, int, int, int, tuple[int, ...]]:
    """Return the sender's idle rounds, the sets that it lacks and knows complete, and its batch as set and list."""
    block, idle_rounds = _PREFIX.unpack_from(header)
    known_end = _PREFIX.size + mask_bytes
    known, complete = int.from_bytes(header[_PREFIX.size : known_end]), int.from_bytes(header[known_end:][:mask_bytes])
    ranks = struct.unpack(
        f"<{(len(header) - known_end - mask_bytes) // _RANK_BYTES}H", header[known_end + mask_bytes :]
    )
    missing, shift = known ^ (1 << 8 * mask_bytes) - 1, BLOCK_SIZE * block
    return idle_rounds, missing << shift, complete << shift, sum(1 << rank for rank in ranks), ranks
