"""Payloads survive their conversion to bytes."""

import pickle
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from wsnsim.engine.api.payloads import freeze_payload
from wsnsim.engine.api.routing.serialization import encode_payload, iterate_payloads


class Pair(NamedTuple):
    first: object
    second: object


DTYPES = st.sampled_from(list("?bBhHiIqQefd")).map(np.dtype)
LEAVES = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(),
    st.binary(max_size=300),
    st.text(),
    DTYPES.flatmap(lambda dtype: arrays.from_dtype(dtype).map(dtype.type)),
    arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
)
PAYLOADS = st.recursive(LEAVES, lambda items: st.lists(items, max_size=3).map(tuple) | st.builds(Pair, items, items))


def describe_payload(payload):
    if isinstance(payload, tuple):
        return type(payload), *map(describe_payload, payload)
    if isinstance(payload, np.ndarray | np.generic):
        return isinstance(payload, np.ndarray), payload.dtype, payload.shape, payload.tobytes()
    return pickle.dumps(payload)


@settings(max_examples=50)
@given(st.lists(PAYLOADS, max_size=3))
def test_concatenated_payloads_keep_their_types_and_values(payloads):
    data = b"".join(encode_payload(freeze_payload(payload)[0]) for payload in payloads)
    assert list(map(describe_payload, iterate_payloads(data))) == list(map(describe_payload, payloads))


def test_an_array_costs_its_bytes_and_a_short_header():
    assert len(encode_payload(np.zeros(100, np.float32))) == 403
    assert next(iterate_payloads(encode_payload(np.arange(3, dtype=">i4")))).tolist() == [0, 1, 2]
