"""How an `average` recovers from failures: each sensor closes its silent links, and the failure check adds rounds."""

import math
from collections import deque

import numpy as np

from wsnsim.consensus.plan import Plan
from wsnsim.consensus.settings import MAX_ROUNDS
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.kernel.state import ConsensusState

_MAX_INTERVAL_ROUNDS, _MIN_INTERVAL_COUNT = 32, 16
"""An observation interval may exceed the timeout up to the first, if the average has as many as the second."""
_LOST_INTERVALS = 3
"""A link is closed up to two intervals after a failure, and its flow is undone from up to one interval before it."""


class LinkRecovery:
    """Closes the links that `detector` finds silent during an average on `state` under `plan`, of `round_count` rounds.

    A sensor that closes a link keeps its weight. With running totals it also undoes the link's net flow since a
    checkpoint before the last reception, so the survivors hold the mass that they had then. If the link delivers
    a frame again, the sensor reverses both, and no mass is lost or duplicated.
    """

    def __init__(self, detector: FailureDetector, state: ConsensusState, plan: Plan, round_count: int) -> None:
        self._detector, self._state, self._plan = detector, state, plan
        self._is_robust, self._ordering = plan.settings.update.is_robust, detector.link_layer.ordering
        # Fixed-point totals have headroom for the timeout only.
        batch_rounds = min(round_count // _MIN_INTERVAL_COUNT if round_count else math.inf, _MAX_INTERVAL_ROUNDS)
        self._interval_rounds = max(plan.loss_burst_bound, 0 if plan.fixed_point else int(batch_rounds))
        if detector.link_layer.has_replay and not (plan.settings.rounds or plan.fixed_point):
            # The outages of a trace have no bound, so only the failure check, with its vetoes, closes a link.
            self._interval_rounds = MAX_ROUNDS
        self._interval_end = self._expected_round = -1
        self._is_closed = np.zeros_like(detector.is_silent)
        self._watched_links = np.empty(0, np.int64)
        """The closed links that can deliver a frame again. Only the simulator knows that the others cannot."""
        self._baselines: dict[int, np.ndarray] = {}
        """By closed link, the part of its receiver's weighted totals that is not undone."""
        self._checkpoints: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=2)
        """The running totals and the link states at the start of the previous and of the current interval."""

    @property
    def lost_rounds(self) -> int:
        """The rounds of progress that a failure can cost."""
        return _LOST_INTERVALS * self._interval_rounds

    def prepare_batch(self, is_listening: np.ndarray) -> int:
        """Update the links of the `is_listening` sensors if that is due, and return the rounds to the next update."""
        detector, round_index = self._detector, self._detector.link_layer.round_index
        if has_paused := round_index != self._expected_round:
            # A failure check in the pause has observed every link, and has told failures from outages.
            detector.start_interval()
            detector.is_silent &= detector.is_suspected[detector.link_layer.network.source]
            if not self._checkpoints:
                self._add_checkpoint()
        elif round_index == self._interval_end:
            detector.end_interval(is_listening)
        else:
            return 1 if len(self._watched_links) else self._interval_end - round_index
        self._switch_links(np.flatnonzero(detector.is_silent & ~self._is_closed), is_closing=True)
        if has_paused:
            self._checkpoints.clear()
        self._add_checkpoint()
        self._interval_end, self._expected_round = round_index + self._interval_rounds, round_index
        return 1 if len(self._watched_links) else self._interval_rounds

    def observe_rounds(self) -> None:
        """Add the average's latest rounds to the observation interval, and reopen the links that delivered in them."""
        detector = self._detector
        detector.observe_rounds()
        self._expected_round = detector.link_layer.round_index
        if len(self._watched_links) and len(links := detector.find_received_links(self._watched_links)):
            # The reception added the sender's accumulated mass, so the receiver subtracts its own in the same round.
            detector.is_silent[links], detector.has_reopened_links = False, True
            self._switch_links(links, is_closing=False)

    def _add_checkpoint(self) -> None:
        if self._is_robust:
            self._checkpoints.append((self._state.memories.copy(), self._state.copy_link_states()))

    def _switch_links(self, links: np.ndarray, is_closing: bool) -> None:
        """Close `links` at their receivers if `is_closing`, and else reopen them."""
        state, network, weights = self._state, self._detector.link_layer.network, self._plan.link_weights
        if len(links):
            self._is_closed[links], sign = is_closing, 1 if is_closing else -1
            reverse = network.find_links(network.target[links], network.source[links])
            outgoing = np.where(reverse >= 0, weights[reverse], 0)
            is_weighted = (outgoing != 0) | (weights[links] != 0)
            links, outgoing = links[is_weighted], outgoing[is_weighted]
            np.subtract.at(state.outgoing_weights, self._ordering.positions[network.target[links]], sign * outgoing)
            if self._is_robust:
                self._transfer_flows(links, outgoing, is_closing)
        watched = np.setxor1d(self._watched_links, links) if len(links) else self._watched_links
        alive = self._detector.link_layer.alive
        self._watched_links = watched[alive[network.source[watched]] & alive[network.target[watched]]]

    def _transfer_flows(self, links: np.ndarray, outgoing: np.ndarray, is_closing: bool) -> None:
        """Undo the flows of `links` if `is_closing`, and else redo them. `outgoing` are the reverse links' weights."""
        state, link_layer = self._state, self._detector.link_layer
        receivers = link_layer.network.target[links]
        positions = self._ordering.positions[receivers]
        cells, (totals, _) = self._ordering.link_cells[links], self._checkpoints[0]
        current_totals, totals = state.memories[:, positions], totals[:, positions]
        link_states = [*(states for _, states in self._checkpoints), state.copy_link_states()]
        inflows = np.diff([states[:, cells] for states in link_states], axis=0)
        if fixed_point := self._plan.fixed_point:
            inflows -= 2.0**fixed_point.bits * np.rint(inflows / 2.0**fixed_point.bits)  # No interval wraps around.
            current_totals, totals = np.rint(current_totals), np.rint(totals)
        if is_closing:
            baselines = outgoing * totals + self._plan.link_weights[links] * inflows.sum(axis=0)
            self._baselines.update(zip(links.tolist(), baselines.T, strict=True))
            increments = outgoing * current_totals - baselines
        else:
            increments = np.transpose(list(map(self._baselines.pop, links.tolist()))) - outgoing * current_totals
        state.add_values(positions, link_layer.channel.is_honest[receivers] * increments)


class SettlingBudget:
    """The part of an average's `settling_rounds`, those before its final window, that remains after failures."""

    def __init__(self, settling_rounds: int, step: int = 0) -> None:
        self._settling_rounds, self._measured_step, self._remaining_fraction = settling_rounds, step, 1.0

    def compute_remaining_rounds(self, plan: Plan, step: int, lost_rounds: int) -> int:
        """Return the rounds after `step` in which the survivors under `plan` settle, if failures cost `lost_rounds`.

        The other rounds stay credited. Otherwise each failure would add rounds in which more batteries are depleted.
        """
        settling_rounds = plan.averaging_rounds - plan.window_rounds
        elapsed_fraction = (step - self._measured_step) / max(settling_rounds, self._settling_rounds, 1)
        fraction = max(self._remaining_fraction - elapsed_fraction, 0) + lost_rounds / max(settling_rounds, 1)
        self._remaining_fraction = min(fraction, 1.0)
        self._measured_step, self._settling_rounds = step, settling_rounds
        return math.ceil(self._remaining_fraction * settling_rounds)
