"""Compilation of the round kernel on a second core, while a first run compiles its other kernels."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress

from wsnsim.consensus.rule import MAXIMUM
from wsnsim.engine.kernel import rounds, sweep
from wsnsim.jit.background import Job, compile_in_background
from wsnsim.protocols.collection import Collection
from wsnsim.protocols.plugins import Plugin
from wsnsim.simulation.scenario import Scenario


def precompile_round_kernel(scenario: Scenario) -> AbstractContextManager[None]:
    """Return a context in which a child process compiles the round kernel for `scenario`, if it is known to need it."""
    protocol = scenario.protocol
    uses_consensus = protocol.uses_radio and not (protocol.uses_tree or protocol.uses_gossip)
    if scenario.engine == "events" or not uses_consensus or isinstance(protocol, Plugin | Collection):
        return nullcontext()
    return compile_in_background(_predict_jobs(scenario))


def _predict_jobs(scenario: Scenario) -> Iterator[Job]:
    """Yield the kernels that `scenario` is likely to call. A wrong prediction only stores an unused kernel."""
    yield rounds.specialize_traversal(is_forged=False, pins_values=False), rounds.SIGNATURE
    radio, update = scenario.radio, scenario.consensus.update
    is_lossy, is_noisy = bool(radio.loss or radio.path_loss or radio.mac != "tdma"), bool(radio.noise)
    for rule in MAXIMUM, update.rule if is_lossy or is_noisy else update.ideal_radio_rule or update.rule:
        with suppress(Exception):  # The run reports an error in a user's rule.
            send_kernel, sweep_kernel = sweep.specialize_rule(rule, is_lossy, is_noisy)
            yield send_kernel, sweep.SEND_INTERFACE.argument_types
            yield sweep_kernel, sweep.SWEEP_INTERFACE.argument_types
