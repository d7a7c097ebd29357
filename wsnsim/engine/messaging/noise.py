"""The noisy copies of a round's payloads, made in bulk for all that have the same structure."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from wsnsim.engine.api.payloads import extract_numbers


def add_noise(payloads: list[Any], senders: np.ndarray, sample_noise: Callable[[int], np.ndarray]) -> list[Any]:
    """Return a noisy copy of `payloads[sender]` for each reception in `senders`.

    `sample_noise(element_count)` gives the noise by [reception, element].
    """
    groups: dict[Any, list[int]] = {}
    for sender in np.bincount(senders).nonzero()[0].tolist():
        groups.setdefault(_describe_structure(payloads[sender]), []).append(sender)
    group_indices, member_indices = np.zeros((2, len(payloads)), np.intp)
    for group_index, members in enumerate(groups.values()):
        group_indices[members], member_indices[members] = group_index, np.arange(len(members))
    noise = sample_noise(max((_count_reals(payloads[members[0]]) for members in groups.values()), default=0))
    order = np.argsort(group_indices.take(senders), kind="stable")
    group_ends = np.bincount(group_indices.take(senders)).cumsum()
    copies = np.empty(len(senders), object)
    for members, receptions in zip(groups.values(), np.split(order, group_ends[:-1]), strict=False):
        originals, indices = [payloads[member] for member in members], member_indices.take(senders.take(receptions))
        copies[receptions] = np.fromiter(
            _copy_with_noise(originals, indices, noise.take(receptions, axis=0)), object, len(receptions)
        )
    return copies.tolist()


def _describe_structure(payload: Any) -> Any:
    if isinstance(payload, tuple):
        return type(payload), *map(_describe_structure, payload)
    return (payload.dtype.str, payload.shape) if isinstance(payload, np.ndarray) else type(payload)


def _count_reals(payload: Any) -> int:
    return len(extract_numbers(payload, "f"))


def _copy_with_noise(originals: Sequence[Any], indices: np.ndarray, noise: np.ndarray) -> Iterable[Any]:
    """Return `originals[index]` for each of `indices`, with the start of its row of `noise` added to its reals."""
    first, real_count = originals[0], _count_reals(originals[0])
    if not real_count:
        return map(originals.__getitem__, indices.tolist())
    if isinstance(first, tuple):
        columns, offset = [], 0
        for column in zip(*originals, strict=True):
            columns.append(_copy_with_noise(column, indices, noise[:, offset:]))
            offset += _count_reals(column[0])
        return map(getattr(first, "_make", tuple), zip(*columns, strict=True))
    values = np.array(originals, float).reshape(-1, real_count).take(indices, axis=0) + noise[:, :real_count]
    if not isinstance(first, np.ndarray):
        return map(type(first), values.ravel().tolist())
    rows = values.astype(first.dtype, order="C").view(f"V{first.nbytes}").ravel().tolist()
    return map(np.ndarray, repeat(first.shape), repeat(first.dtype), rows)
