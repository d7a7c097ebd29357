"""`TreeService.check_coverage`, which ends a run whose sink would answer without a live sensor."""

from types import SimpleNamespace

import numpy as np
import pytest

from wsnsim.clock import Clock
from wsnsim.engine.messaging.tree import TreeService
from wsnsim.errors import TreeError

IDS, EPOCH = np.array([10, 11, 12, 13, 14]), 7
RELAY = 4
REPORTED = {"is_in_call": True, "call_count": 2, "reported_epoch": EPOCH}


def create_service(failed=(), changes=None):
    """Return the service of four sensors and a relay, which have all reported but for the `changes` by index."""
    indices, changes = np.arange(len(IDS)), changes or {}
    link_layer = SimpleNamespace(
        network=SimpleNamespace(ids=IDS),
        alive=~np.isin(indices, failed),
        lifecycle=SimpleNamespace(failed=list(failed)),
        clock=Clock(now_ns=1_500_000_000),
    )
    service = TreeService(link_layer, None, 0, indices != RELAY, set())
    for index in range(RELAY):
        if (change := changes.get(index, {})) is not None:
            service._routers[index] = SimpleNamespace(**REPORTED | change, membership=SimpleNamespace(epoch=EPOCH))
    return service


@pytest.mark.parametrize(("failed", "count"), [((), 4), ((3,), 3), ((3,), 4), ((RELAY,), 4)])
def test_only_a_count_of_every_live_sensor_passes(failed, count):
    service = create_service(failed)
    assert service.check_coverage(count) is None
    live_count = 4 - (3 in failed)
    with pytest.raises(TreeError, match=f"the sink has counted only {live_count - 1} of {live_count} live sensors"):
        service.check_coverage(live_count - 1)


@pytest.mark.parametrize("change", [None, {"is_in_call": False}, {"call_count": 1}])
def test_a_sensor_outside_the_call_is_named(change):
    with pytest.raises(TreeError, match=r"^sensor 12 did not enter the call on the tree by 1\.5 s"):
        create_service(changes={2: change}).check_coverage(3)


@pytest.mark.parametrize("epoch", [None, EPOCH - 1])
def test_sensors_without_a_report_in_the_sinks_epoch_are_named(epoch):
    changes = {index: {"reported_epoch": epoch} for index in (1, 2)}
    with pytest.raises(TreeError, match=r"^no two-way tree exists: sensors 11, 12 cannot reach the sink 10$"):
        create_service(changes=changes).check_coverage(2, "the tree is incomplete")


def test_a_failed_contributor_does_not_hide_a_live_sensor():
    service = create_service(failed=(3,), changes={2: {"reported_epoch": None}})
    with pytest.raises(TreeError, match=r"sensor 12 cannot reach the sink 10 after the failure of sensor 13$"):
        service.check_coverage(3)


def test_the_given_problem_is_raised_if_no_sensor_explains_it():
    with pytest.raises(TreeError, match=r"^the tree is incomplete$"):
        create_service().check_coverage(4, "the tree is incomplete")
