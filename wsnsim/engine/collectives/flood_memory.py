"""The memory limit of a flood. This module must not import Numba."""

from wsnsim.errors import InputError

MAX_FLOOD_BYTES = 4 * 2**30
"""The limit on the tables that have an entry for every sensor and fragment."""


def estimate_flood_bytes(sensor_count: int, fragment_count: int, noisy_real_count: int) -> int:
    """Return the memory needed to flood `fragment_count` fragments with `noisy_real_count` reals."""
    return sensor_count * (5 * fragment_count + 8 * noisy_real_count)


def check_flood_memory(call_name: str, sensor_count: int, fragment_count: int, noisy_real_count: int) -> None:
    """Raise `InputError` for `call_name` if `estimate_flood_bytes` exceeds `MAX_FLOOD_BYTES`."""
    required_bytes = estimate_flood_bytes(sensor_count, fragment_count, noisy_real_count)
    if required_bytes > MAX_FLOOD_BYTES:
        raise InputError(
            f"{call_name}() would relay {fragment_count:,} fragments to each of {sensor_count:,} "
            f"sensors, which takes {required_bytes / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_FLOOD_BYTES >> 30} GiB; use fewer sensors or smaller payloads",
            "protocol",
        )


def check_announcement_memory(sensor_count: int, failure_count: int) -> None:
    """Raise `InputError` if a flood of the ids of `failure_count` sensors would exceed `MAX_FLOOD_BYTES`."""
    if (required_bytes := estimate_flood_bytes(sensor_count, failure_count, 0)) > MAX_FLOOD_BYTES:
        raise InputError(
            f"announcing {failure_count:,} failures to each of {sensor_count:,} sensors takes "
            f"{required_bytes / 2**30:,.1f} GiB, past the limit of {MAX_FLOOD_BYTES >> 30} GiB; set consensus.rounds "
            "and consensus.spread_rounds, which need no announcement",
            "failures",
        )
