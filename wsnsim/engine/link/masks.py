"""Compiled loops over delivery masks: `mask[round, frame, cell]` is 1 where a frame was received."""

import numpy as np

from wsnsim.engine.api.counters import FRAMES_LOST, FRAMES_RECEIVED, MESSAGES_RECEIVED, TIME_S
from wsnsim.jit import compile_kernel, compile_setup_kernel, get_pointer
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.radio.outcomes import OUTCOME_COUNT, RECEIVED, decide_outcome

u32 = np.uint32
FINAL_OUTCOMES = tuple(
    (decide_outcome(outcome, False), decide_outcome(outcome, True)) for outcome in range(OUTCOME_COUNT)
)
"""`decide_outcome` as a table."""
_FINAL_OUTCOMES = np.array(FINAL_OUTCOMES, np.uint8)


@compile_setup_kernel
def count_offered_frames(
    frame_counts: np.ndarray, is_listening: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return the frames offered on each cell: the `frame_counts` of its `source`, if its `target` `is_listening`."""
    offered = np.empty(len(source), np.int32)
    for cell in range(len(source)):
        is_link = source[cell] != target[cell]
        offered[cell] = frame_counts[source[cell]] * (is_link & is_listening[target[cell]])
    return offered


@compile_kernel
def apply_mac_outcomes(
    outcomes: np.ndarray, cells: np.ndarray, offered: np.ndarray, mask: np.ndarray, outcome_counts: np.ndarray
) -> None:
    """Combine the MAC's `outcomes` on the links `cells` with the channel's `mask`, and add to `outcome_counts`."""
    for step in range(len(mask)):
        for frame in range(mask.shape[1]):
            row, mac_row = mask[step, frame], outcomes[step, frame]
            for link in range(len(cells)):
                cell = u32(cells[link])
                outcome = _FINAL_OUTCOMES[mac_row[link], row[cell]]
                outcome_counts[outcome] += frame < offered[cell]
                row[cell] = outcome == RECEIVED


def pack_mask(mask: np.ndarray, packed: np.ndarray, first_cell: int) -> None:
    """Store round r of `mask` as bit r % 8 of `packed[r // 8]`, from `first_cell` on, four cells at a time."""
    _pack_words(mask.view(u32), packed.view(u32), first_cell // 4)


@compile_short_kernel
def _pack_words(mask: np.ndarray, packed: np.ndarray, first_word: int) -> None:
    for step in range(len(mask)):
        for frame in range(mask.shape[1]):
            words, bit = get_pointer(mask, step, frame), u32(step % 8)
            packed_words = get_pointer(packed, step // 8, frame, first_word)
            for index in range(mask.shape[2]):
                packed_words[index] = (packed_words[index] if bit else u32(0)) | u32(words[index] << bit)


def count_receptions(mask: np.ndarray, offered: np.ndarray, message_counts: np.ndarray, first_cell: int) -> np.ndarray:
    """Return the frames and the complete messages in each round of `mask`, and add the latter to `message_counts`."""
    received, cell_count = np.zeros((2, len(mask)), np.int64), len(message_counts)
    if mask.shape[1] == 1:
        byte_sums = np.zeros(cell_count, np.uint8)
        _count_single_frames(mask.view(u32), message_counts, first_cell // 4, byte_sums, byte_sums.view(u32), received)
    elif mask.shape[1] > 1:
        _count_frames(mask, offered, message_counts, first_cell, np.zeros(cell_count, u32), received)
    return received


@compile_short_kernel
def _count_single_frames(
    mask: np.ndarray,
    message_counts: np.ndarray,
    first_word: int,
    byte_sums: np.ndarray,
    word_sums: np.ndarray,
    received: np.ndarray,
) -> None:
    """Add four cells of `mask` at once, in the bytes of a word, until one could overflow. The two sums share memory."""
    for step in range(len(mask)):
        words, count = get_pointer(mask, step, 0, first_word), u32(0)
        for index in range(len(word_sums)):
            word_sums[index] += words[index]
            count = u32(count + (u32(words[index] * u32(0x01010101)) >> u32(24)))
        received[0, step] = received[1, step] = count
        if step % 255 == 254 or step == len(mask) - 1:
            for cell in range(len(byte_sums)):
                message_counts[cell], byte_sums[cell] = message_counts[cell] + byte_sums[cell], 0


@compile_short_kernel
def _count_frames(
    mask: np.ndarray,
    offered: np.ndarray,
    message_counts: np.ndarray,
    first_cell: int,
    frame_sums: np.ndarray,
    received: np.ndarray,
) -> None:
    """Fill `received` for messages of several frames. `frame_sums` is zero before and after each round."""
    for step in range(len(mask)):
        for frame in range(mask.shape[1]):
            row = get_pointer(mask, step, frame, first_cell)
            for cell in range(len(frame_sums)):
                frame_sums[cell] += row[cell]
        frame_count = message_count = 0
        for cell in range(len(frame_sums)):
            frame_sum, frame_sums[cell] = frame_sums[cell], 0
            is_complete = (frame_sum == offered[cell]) & (frame_sum > 0)
            message_counts[cell] += is_complete
            frame_count, message_count = frame_count + frame_sum, message_count + is_complete
        received[0, step], received[1, step] = frame_count, message_count


@compile_setup_kernel
def find_changed_links(before: np.ndarray, after: np.ndarray, link_cells: np.ndarray) -> np.ndarray:
    """Return for each link whether its cell, in `link_cells`, differs between `before` and `after`."""
    is_changed = np.empty(len(link_cells), np.bool_)
    for link in range(len(link_cells)):
        is_changed[link] = before[u32(link_cells[link])] != after[u32(link_cells[link])]
    return is_changed


@compile_short_kernel
def accumulate_totals(rows: np.ndarray, received: np.ndarray | None, previous: np.ndarray, start_ns: float) -> None:
    """Turn `rows` of offered counts and durations in µs into totals of what was `received`, on top of `previous`.

    Times are summed in integer nanoseconds from `start_ns`, so no rounding error accumulates.
    """
    elapsed_ns = 0.0
    for step in range(len(rows)):
        row = get_pointer(rows, step)
        if received is not None:
            row[FRAMES_LOST] = row[FRAMES_RECEIVED] - received[0, step]
            row[FRAMES_RECEIVED], row[MESSAGES_RECEIVED] = received[0, step], received[1, step]
        elapsed_ns += row[TIME_S] * 1e3
        for index in range(rows.shape[1]):
            row[index] += rows[step - 1, index] if step else previous[0, index]
        row[TIME_S] = (start_ns + elapsed_ns) / 1e9
