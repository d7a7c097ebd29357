"""What `engine/processes.py` assumes of SimPy, and what a run leaves behind in its host program."""

import gc
import re

import pytest
import simpy
from simpy.events import Initialize

import wsnsim
from tests.helpers import ROOT, make_network_section, run_quietly

CHANGED = f"SimPy {simpy.__version__} has changed what wsnsim/engine/processes.py relies on"


class RecordingEnvironment(simpy.Environment):
    def __init__(self):
        super().__init__()
        self.scheduled = []

    def schedule(self, event, priority=1, delay=0):
        self.scheduled.append(event)


def test_a_process_can_be_started_resumed_and_ended_outside_the_queue():
    environment = RecordingEnvironment()
    barrier = environment.event()

    def wait_once():
        return (yield barrier)

    process = environment.process(wait_once())
    assert [type(event) for event in environment.scheduled] == [Initialize], CHANGED
    environment.scheduled[0].callbacks.pop()(environment.scheduled[0])
    assert process.target is barrier, CHANGED
    assert [callback.__self__ for callback in barrier.callbacks] == [process], CHANGED
    event = environment.event()
    event._ok, event._value = True, "payload"
    barrier.callbacks.pop()(event)
    assert environment.scheduled[-1] is process, CHANGED
    assert (process.ok, process.value) == (True, "payload"), CHANGED


def test_an_invalid_yield_leaves_its_process_active():
    environment = RecordingEnvironment()
    process = environment.process(value for value in [1])
    with pytest.raises(RuntimeError):
        environment.scheduled[0].callbacks.pop()(environment.scheduled[0])
    assert environment.active_process is process, CHANGED


def test_no_other_module_uses_private_members_of_simpy():
    private = re.compile(r"\._(ok|value|queue|resume|defused)\b|simpy\.events")
    users = [path.name for path in (ROOT / "wsnsim").rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["processes.py"]


@pytest.mark.parametrize("divisor", [1, 0])
def test_a_run_restores_the_garbage_collector(divisor):
    def divide_mean(sensor):
        return (yield from sensor.average(1.0)) / divisor

    before = gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()
    try:
        run_quietly(make_network_section("ring", 200), divide_mean, consensus={"rounds": 1})
    except wsnsim.RunError:
        assert divisor == 0
    assert (gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()) == before
