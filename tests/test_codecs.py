"""`wsnsim.codecs`: error bounds, bias, and sizes on air."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import wsnsim
from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim.codecs import Quantizer, RandomK, TopK
from wsnsim.engine.api.payloads import freeze_payload

ARRAYS = arrays(float, array_shapes(min_dims=0, max_dims=2, max_side=12), elements=st.floats(-1e9, 1e9))
RNGS = st.integers(0, 2**32).map(np.random.default_rng)


@given(ARRAYS, st.integers(1, 32), RNGS)
def test_a_quantizer_is_within_one_level_and_takes_its_bits(x, bits, rng):
    codec = Quantizer(bits)
    payload, size = freeze_payload(codec.encode(x, rng))
    decoded = codec.decode(payload)
    assert decoded.shape == x.shape
    assert abs(decoded - x).max() <= np.ptp(x) / (2**bits - 1) + 4 * np.spacing(abs(x).max()) + 1e-300
    assert size == 16 + x.ndim + math.ceil(x.size * bits / 8)


@given(ARRAYS, st.integers(1, 20))
def test_top_k_keeps_the_largest_magnitudes(x, count):
    payload, size = freeze_payload(TopK(count).encode(x))
    expected, kept = np.zeros(x.size), np.argsort(-abs(x).ravel(), kind="stable")[:count]
    expected[kept] = x.ravel()[kept]
    np.testing.assert_array_equal(TopK(count).decode(payload), expected.reshape(x.shape), strict=True)
    index_bytes = math.ceil(count * math.ceil(math.log2(x.size)) / 8) if count < x.size else 0
    assert size == x.ndim + 8 * len(kept) + index_bytes


@given(st.integers(1, 600), st.integers(1, 20), st.booleans(), RNGS)
def test_random_k_keeps_count_elements(size, count, unbiased, rng):
    codec, x = RandomK(count, unbiased=unbiased), np.arange(1.0, size + 1)
    decoded = codec.decode(codec.encode(x, rng))
    kept = np.flatnonzero(decoded)
    assert len(kept) == min(count, size)
    np.testing.assert_allclose(decoded[kept], x[kept] * (size / len(kept) if unbiased else 1))


@pytest.mark.parametrize("codec", [Quantizer(1), Quantizer(3), RandomK(2)])
def test_the_mean_of_many_encodings_is_the_input(codec):
    x, rng = np.array([-2.0, -0.3, 0.1, 0.77, 5.0]), np.random.default_rng(0)
    samples = np.array([codec.decode(codec.encode(x, rng)) for _ in range(4000)])
    assert (abs(samples.mean(axis=0) - x) <= 4 * samples.std(axis=0) / math.sqrt(len(samples)) + 1e-12).all()


@pytest.mark.parametrize("call", ["exchange", "send", "flood"])
@pytest.mark.parametrize(("codec", "size"), [(Quantizer(4), 16 + 1 + 50), (TopK(8), 64 + 1 + 7), (RandomK(8), 72)])
def test_a_payload_arrives_and_is_billed_at_its_size(call, codec, size):
    def make_payload(sensor_id):
        return codec.encode(np.linspace(sensor_id, 7, 100), np.random.default_rng(sensor_id))

    def swap_arrays(sensor):
        received = yield from getattr(sensor, call)(make_payload(sensor.id))
        return codec.decode((yield from sensor.receive()).payload if call == "send" else received[1 - sensor.id])

    def swap_bytes(sensor):
        yield from getattr(sensor, call)(bytes(size))
        return 0.0

    actual, expected = (run_quietly(make_network_section("complete", 2), p) for p in (swap_arrays, swap_bytes))
    np.testing.assert_array_equal(get_outputs(actual), [codec.decode(make_payload(i)) for i in (1, 0)])
    assert actual.summary["bytes_sent"] == expected.summary["bytes_sent"]


def test_noise_reaches_the_real_numbers_of_a_payload():
    def swap_arrays(sensor):
        codec = wsnsim.codecs.TopK(1)
        return codec.decode((yield from sensor.exchange(codec.encode([0.0, 5.0, 1.0])))[1 - sensor.id])

    errors = get_outputs(run_quietly(make_network_section("complete", 2), swap_arrays, radio={"noise": 0.01})) - [
        0,
        5,
        0,
    ]
    assert ((errors != 0) == [False, True, False]).all()
    assert abs(errors).max() < 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: Quantizer(0), "from 1 to 32"),
        (lambda rng: TopK(0.1), "positive integer"),
        (lambda rng: Quantizer(8).encode([0, np.nan], rng), "finite"),
        (lambda rng: TopK(1).encode([0, np.inf]), "finite"),
        (lambda rng: TopK(1).encode([]), "array of numbers"),
        (lambda rng: RandomK(1).encode([1, 2]), "needs rng"),
        (lambda rng: TopK(1).decode(1.0), "payload from TopK"),
        (lambda rng: Quantizer(4).decode(Quantizer(8).encode(range(9), rng)), "9 numbers of 4 bits"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.random.default_rng(0))
