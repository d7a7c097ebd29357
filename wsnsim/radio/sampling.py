"""Keyed random samples for frames: a hash of the link's key, the round, and the frame or element.

A sample does not depend on who asks for it, or in what order. Only bursts have a state. A kernel with `first_link`
fills as many links from there on as it has `keys`, so that threads can share one array.
"""

import math

import numpy as np

from wsnsim.jit import compile_helper, compile_kernel
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.radio import hashing

f32, f64, i32, u32, u64 = np.float32, np.float64, np.int32, np.uint32, np.uint64
_CHUNK_SIZE = 256
_SQRT_HALF_BITS = int(f32(0.5**0.5).view(i32))
mix_key = compile_kernel(hashing.mix_key)


@compile_helper
def _scramble_bits(x: np.uint32) -> np.int32:
    """Return a hash of `x`, the XOR of two random keys. It has 32 bits, so that a loop over links vectorizes."""
    x = u32(x * u32(0x7FEB352D))
    return i32(u32(x ^ (x >> u32(15))) * u32(0x846CA68B))


@compile_kernel
def sample_normal(key: np.uint64, element: int) -> float:
    """Return a standard normal sample, within 6.7 standard deviations, for one `element` of the reception `key`.

    It is Box-Muller in single precision, with series for the logarithm and the sine, so that a loop over links
    vectorizes and every machine gives the same sample.
    """
    bits = key ^ mix_key(u64(0), element)
    return f64(_apply_box_muller(_approximate_log(_convert_to_uniform(u32(bits))), u32(bits >> u64(32))))


@compile_kernel
def sample_normals(keys: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Return `sample_normal` for each pair of `keys` and `elements`."""
    samples = np.empty(len(keys))
    for index in range(len(keys)):
        samples[index] = sample_normal(keys[index], elements[index])
    return samples


@compile_helper
def _convert_to_uniform(bits: np.uint32) -> np.float32:
    return (f32(i32(u32(_scramble_bits(bits)) >> u32(1))) + f32(0.5)) * f32(2.0**-31)


@compile_helper
def _apply_box_muller(log_uniform: np.float32, bits: np.uint32) -> np.float32:
    return np.sqrt(f32(-2) * log_uniform) * _approximate_sin(f32(_scramble_bits(bits)) * f32(math.pi / 2**32))


@compile_helper
def _approximate_log(x: np.float32) -> np.float32:
    # x is 2 ** exponent times a mantissa near 1, whose logarithm is 2 artanh(t).
    bits = f32(x).view(i32)
    exponent = i32(i32(bits - i32(_SQRT_HALF_BITS)) >> i32(23))
    mantissa = i32(bits - i32(exponent << i32(23))).view(f32)
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    square = t * t
    return f32(exponent) * f32(math.log(2)) + t * (f32(2) + square * (f32(2 / 3) + square * f32(2 / 5)))


@compile_helper
def _approximate_sin(x: np.float32) -> np.float32:
    square = x * x
    high_terms = f32(1 / 120) - square * (f32(1 / 5040) - square * f32(1 / 362880))
    return x * (f32(1) - square * (f32(1 / 6) - square * high_terms))


@compile_kernel
def fill_link_keys(
    purpose_key: np.uint64, id_keys: np.ndarray, source: np.ndarray, target: np.ndarray, keys: np.ndarray
) -> None:
    """Fill `keys` with one key per link, from `purpose_key` and the `id_keys` of its `source` and `target`."""
    for link in range(len(source)):
        keys[link] = mix_key(mix_key(purpose_key, id_keys[source[link]]), id_keys[target[link]])


@compile_kernel
def compute_reception_keys(keys: np.ndarray, round_index: int) -> np.ndarray:
    """Return, for each link's noise key in `keys`, the key of its reception in round `round_index`."""
    return keys ^ mix_key(u64(1), round_index)


@compile_kernel
def sample_noise(keys: np.ndarray, first_round: int, deviation: float, noise: np.ndarray, first_link: int) -> None:
    """Fill `noise[round, element, link]` with normal samples of the standard `deviation`."""
    # The stages of `sample_normal` run twice as fast as short loops over 32-bit numbers.
    low, high, chunk = np.empty(len(keys), u32), np.empty(len(keys), u32), np.empty(_CHUNK_SIZE, f32)
    for link in range(len(keys)):
        low[link], high[link] = keys[link], keys[link] >> u64(32)
    for step in range(noise.shape[0]):
        for element in range(noise.shape[1]):
            salt = mix_key(u64(1), first_round + step) ^ mix_key(u64(0), element)
            low_salt, high_salt, row = u32(salt), u32(salt >> u64(32)), noise[step, element, first_link:]
            for offset in range(0, len(keys), _CHUNK_SIZE):
                link_count = u64(min(_CHUNK_SIZE, len(keys) - offset))
                for index in range(link_count):
                    chunk[index] = _convert_to_uniform(u32(low[u64(offset) + u64(index)] ^ low_salt))
                for index in range(link_count):
                    chunk[index] = _approximate_log(chunk[index])
                for index in range(link_count):
                    chunk[index] = _apply_box_muller(chunk[index], u32(high[u64(offset) + u64(index)] ^ high_salt))
                for index in range(link_count):
                    row[u64(offset) + u64(index)] = deviation * chunk[index]


@compile_helper
def _compute_frame_key(round_index: int, frame: int) -> np.uint32:
    return u32(mix_key(mix_key(u64(0), round_index), frame))


@compile_kernel
def sample_uniform_losses(
    keys: np.ndarray, first_round: int, loss: float, offered: np.ndarray, mask: np.ndarray, first_link: int
) -> None:
    """Set `mask[round, frame, link]` to 1 for each of a link's `offered` frames that survives the uniform `loss`."""
    threshold = i32(math.ceil(loss * (2.0**32 - 1)) - 2**31)
    for step in range(mask.shape[0]):
        for frame in range(mask.shape[1]):
            frame_key = _compute_frame_key(first_round + step, frame)
            row, frame_index = mask[step, frame, first_link:], i32(frame)
            for link in range(len(keys)):
                is_delivered = _scramble_bits(u32(keys[link] ^ frame_key)) > threshold
                row[link] = is_delivered & (frame_index < offered[link])


def compute_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Return `probabilities` in the form that the kernels below take. 0 and 1 are exact."""
    return (probabilities.clip(0, 1) * 2.0**31 + 0.5).astype(u32)


@compile_helper
def _sample_bernoulli(key: np.uint32, frame_key: np.uint32, threshold: np.uint32) -> np.bool_:
    return u32(u32(_scramble_bits(u32(key ^ frame_key))) >> u32(1)) < threshold


@compile_kernel
def sample_link_losses(
    keys: np.ndarray, first_round: int, thresholds: np.ndarray, offered: np.ndarray, mask: np.ndarray, first_link: int
) -> None:
    """As `sample_uniform_losses`, with each link's probability of delivery in `thresholds`."""
    for step in range(mask.shape[0]):
        for frame in range(mask.shape[1]):
            frame_key = _compute_frame_key(first_round + step, frame)
            row, frame_index = mask[step, frame, first_link:], i32(frame)
            for link in range(len(keys)):
                row[link] = _sample_bernoulli(keys[link], frame_key, thresholds[link]) & (frame_index < offered[link])


@compile_kernel
def sample_burst_losses(
    keys: np.ndarray,
    first_round: int,
    after_delivery: np.ndarray,
    after_loss: np.ndarray,
    was_delivered: np.ndarray,
    offered: np.ndarray,
    mask: np.ndarray,
    first_link: int,
) -> None:
    """As `sample_link_losses`, with a threshold that depends on whether the link's previous frame `was_delivered`."""
    for step in range(mask.shape[0]):
        for frame in range(mask.shape[1]):
            frame_key = _compute_frame_key(first_round + step, frame)
            row, frame_index = mask[step, frame, first_link:], i32(frame)
            for link in range(len(keys)):
                previous, good_state, bad_state = was_delivered[link], after_delivery[link], after_loss[link]
                is_delivered = _sample_bernoulli(keys[link], frame_key, good_state if previous else bad_state)
                is_sent = frame_index < offered[link]
                row[link] = is_delivered & is_sent
                was_delivered[link] = (is_delivered & is_sent) | (previous & (not is_sent))


@compile_short_kernel
def sample_frame_losses(
    keys: np.ndarray, was_delivered: np.ndarray, mask: np.ndarray, links: np.ndarray, round_index: int
) -> None:
    """Set `mask[i]` to 1 if frame 0 of `round_index` is delivered on link `links[0, i]`.

    The other rows of `links` are thresholds: one as in `sample_link_losses`, or two as in `sample_burst_losses`.
    """
    frame_key, has_bursts = _compute_frame_key(round_index, 0), len(links) > 2
    for index in range(links.shape[1]):
        link = links[0, index]
        row = 2 if has_bursts and not was_delivered[link] else 1
        mask[index] = _sample_bernoulli(keys[link], frame_key, links[row, index])
        if has_bursts:
            was_delivered[link] = mask[index]
