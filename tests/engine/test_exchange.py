"""The bulk paths of `exchange`, against the same thing done one payload or round at a time."""

from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.helpers import assert_same_run, get_states, make_network_section, run_quietly
from wsnsim.engine import processes
from wsnsim.engine.api import payloads
from wsnsim.engine.messaging.noise import add_noise

Pair = namedtuple("Pair", "left right")
REALS = st.floats(-100, 100, width=32)
SCALARS_AND_ARRAYS = st.one_of(
    REALS,
    REALS.map(np.float32),
    st.integers(-9, 9),
    st.booleans(),
    st.sampled_from(["1.5", b"2"]),
    arrays.arrays(
        st.sampled_from(["f4", "f8", ">f8", "u1"]),
        st.sampled_from([(), (0,), (2,), (2, 2)]),
        elements=st.integers(0, 9),
    ),
)
PAYLOADS = st.recursive(
    SCALARS_AND_ARRAYS,
    lambda parts: st.lists(parts, max_size=3).map(tuple) | st.builds(Pair, parts, parts),
    max_leaves=4,
)


def shift_payload(payload, offset):
    """Return `payload` with `offset` added to its reals."""
    return payloads.replace_reals(payload, iter(np.add(payloads.extract_numbers(payload, "f"), offset).tolist()))


@given(st.lists(PAYLOADS, min_size=1, max_size=3), st.lists(st.integers(0, 99), max_size=12))
def test_noisy_copies_are_those_made_one_by_one(templates, indices):
    sent = [payloads.freeze_payload(shift_payload(template, offset))[0] for offset in (0, 1) for template in templates]
    senders = np.array(indices, np.intp) % len(sent)
    noise = np.random.default_rng(0).normal(size=(len(senders), 64))
    copies = add_noise(sent, senders, lambda numbers: noise[:, :numbers])
    for copy, sender, row in zip(copies, senders, noise, strict=True):
        reals = payloads.extract_numbers(sent[sender], "f")
        assert repr(copy) == repr(shift_payload(sent[sender], row[: len(reals)]))
        assert not (isinstance(copy, np.ndarray) and copy.flags.writeable)


@given(st.lists(st.none() | PAYLOADS, min_size=1, max_size=3), st.integers(1, 2))
def test_a_table_has_each_payloads_numbers_and_then_nan(values, copies):
    for row, value in zip(payloads.tabulate_payloads(values * copies), values * copies, strict=True):
        numbers = payloads.extract_numbers(value)
        assert row[: len(numbers)].tolist() == numbers
        assert np.isnan(row[len(numbers) :]).all()


@settings(max_examples=25)
@given(
    ids=st.sampled_from([range(6), range(-3, 15, 3), "abcdef"]),
    senders_by_round=st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=4),
    loss=st.sampled_from([0, 0.2, 0.8]),
)
def test_an_inbox_is_its_own_dict_of_the_neighbors_that_were_received(ids, senders_by_round, loss):
    pairs = [(0, 1), (0, 2), (0, 3), (0, 5), (1, 2), (2, 4), (3, 4), (4, 5)]
    inboxes = {}

    def protocol(sensor):
        index = ids.index(sensor.id)
        for round_index, senders in enumerate(senders_by_round):
            inbox = yield from sensor.exchange((round_index, index) if index in senders else None)
            inboxes[round_index, index] = list(inbox.items())
            inbox.clear()
            inbox[sensor.id] = "overwritten"

    edges = [[ids[first], ids[second]] for first, second in pairs]
    result = run_quietly({"kind": "edges", "edges": edges}, protocol, radio={"loss": loss})
    received = np.zeros(6)
    for (round_index, index), inbox in inboxes.items():
        neighbors = [
            sender
            for sender in sorted(senders_by_round[round_index])
            if (min(sender, index), max(sender, index)) in pairs
        ]
        sent = [(ids[sender], (round_index, sender)) for sender in neighbors]
        assert inbox == [item for item in sent if not loss or item in inbox]
        received[index] += len(inbox)
    assert received.tolist() == result.sensors["messages_received"].tolist()


@pytest.mark.parametrize("engine", ["auto", "events"])
def test_sensors_resumed_in_batches_give_the_same_result(monkeypatch, engine):
    def protocol(sensor):
        inbox = yield from sensor.exchange(float(sensor.id))
        return (yield from sensor.average(sum(inbox.values()))), sensor.now

    def run_ring():
        return run_quietly(make_network_section("ring", 7), protocol, radio={"loss": 0.2}, engine=engine)

    unbatched = run_ring()
    monkeypatch.setattr(processes, "_RESUME_BATCH_SIZE", 3)
    assert_same_run(unbatched, run_ring(), tolerance=0)


@pytest.mark.parametrize("every", [1, 7])
def test_every_due_round_is_recorded_as_phases_widths_and_members_change(every):
    def protocol(sensor):
        for round_index in range(1, 1201 if sensor.id < 2 else 500):
            sensor.phase = "early" if round_index < 40 else "late"
            value = float(round_index * sensor.id)
            yield from sensor.exchange((value, -2 * value) if 90 <= round_index < 99 else value)

    result = run_quietly(make_network_section("ring", 3), protocol, record={"every": every})
    rounds = np.unique([*range(every, 1200, every), 1200])
    table, is_wide = result.rounds[1:], (rounds >= 90) & (rounds < 99)
    assert table["round"].tolist() == rounds.tolist()
    assert table["phase"].tolist() == np.where(rounds < 40, "early", "late").tolist()
    assert table["messages_sent"].tolist() == (2 * rounds + rounds.clip(max=499)).tolist()
    assert table["disagreement"].tolist() == (rounds * (1 + is_wide) * (1 + (rounds < 500))).tolist()
    np.testing.assert_equal(
        get_states(result)[1:, 1], np.column_stack([rounds, np.where(is_wide, -2 * rounds, np.nan)])
    )


def test_rounds_stay_in_order_between_calls_of_other_kinds(engine):
    def protocol(sensor):
        for _ in range(2):
            for _ in range(3):
                yield from sensor.exchange(1.0)
            yield from sensor.average(1.0)

    result = run_quietly(make_network_section("ring", 4), protocol, consensus={"rounds": 2}, engine=engine)
    assert result.rounds["round"].tolist() == list(range(11))
    assert result.rounds["phase"].tolist() == ["start", *(["exchange"] * 3 + ["average"] * 2) * 2]
