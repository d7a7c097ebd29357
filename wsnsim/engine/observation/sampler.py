"""Selects the rounds that the observer records, and the states that it sees in them."""

import numpy as np

from wsnsim.engine.api.reports import LogBuffers, ReportBuffer, pad_columns, tabulate_states
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.observation.buffer import PayloadSnapshot, SampleBuffer
from wsnsim.engine.observation.views import Observer, SampleRequest, StateView


class RoundSampler:
    """Once sensors report states, those replace what they send. If `compares_reports`, so does their disagreement."""

    def __init__(self, observer: Observer, link_layer: LinkLayer, compares_reports: bool) -> None:
        self._observer, self._link_layer, self._clock = observer, link_layer, link_layer.clock
        self._compares_reports, self._buffer = compares_reports, SampleBuffer(observer)
        self.reports = ReportBuffer(link_layer.clock, observer.record_reports)
        self.logs = LogBuffers(link_layer.clock, observer.record_logs)
        self._has_reported = np.zeros(link_layer.network.sensor_count, bool)
        self._is_honest = link_layer.channel.is_honest
        self._reported: np.ndarray | None = None

    def request_samples(self, round_count: int, final_round: int, element_count: int) -> SampleRequest:
        """Return what to record of the next `round_count` rounds of a call that ends in round `final_round`."""
        self._buffer.flush_samples()
        first = self._clock.round_index + 1
        selected = self._observer.select_rounds(first, first + round_count, final_round)
        rounds = np.arange(selected.start, selected.stop, selected.step)
        needs_state = np.zeros(len(rounds), bool)
        if self._reported is None:
            needs_state = self._observer.select_state_rounds(
                rounds, len(self._has_reported) * element_count, final_round
            )
        return SampleRequest(rounds - first, needs_state)

    def record_samples(self, phase: str, request: SampleRequest, view: StateView) -> None:
        """Record the rounds of `request` among those that the link layer has just run, with the states of `view`."""
        totals = self._link_layer.running_totals
        rounds = request.offsets + (self._clock.round_index + 1 - len(totals))
        self._observer.record_rounds(rounds, phase, totals[request.offsets], self._apply_reports(view))

    def record_round(
        self, phase: str, view: StateView | PayloadSnapshot, totals: np.ndarray, is_last: bool = False
    ) -> None:
        """Record the latest round, with its `view` and `totals`, after the sensors have processed it."""
        observer, round_index = self._observer, self._clock.round_index
        if self.reports.latest:
            self._merge_reports()
        if is_last:
            for buffer in (self.reports, *self.logs.values()):
                buffer.flush_reports()
        observer.record_totals(phase, round_index, totals[0])
        if not (is_last or observer.select_rounds(round_index, round_index + 1, round_index)):
            return
        if isinstance(view, PayloadSnapshot):
            if not is_last and self._reported is None:
                return self._buffer.add_sample(round_index, phase, totals[0], view)
            view = view.to_view()
        self._buffer.flush_samples()
        observer.record_rounds(np.array([round_index]), phase, totals, self._apply_reports(view), is_last)

    def _merge_reports(self) -> None:
        """Replace `_reported` with a table that has the latest reports. Observers keep the old one."""
        latest = self.reports.latest
        indices, rows = np.fromiter(latest, np.intp, len(latest)), tabulate_states(list(latest.values()))
        latest.clear()
        previous = np.empty((len(self._has_reported), 0)) if self._reported is None else self._reported
        width = max(previous.shape[1], rows.shape[1])
        self._reported = pad_columns(previous, width)
        self._reported[indices], self._has_reported[indices] = pad_columns(rows, width), True

    def _apply_reports(self, view: StateView) -> StateView:
        if (reported := self._reported) is None:
            return view
        if not self._compares_reports:
            return view._replace(get_states=StateView.from_table(lambda: reported).get_states)
        was_alive = self._link_layer.lifecycle.get_alive_mask(self._clock.round_index) & self._is_honest
        is_compared = was_alive & self._has_reported
        is_comparable = np.count_nonzero(is_compared) >= min(2, int(was_alive.sum()))
        return StateView.from_table(lambda: reported, is_compared if is_comparable else None)
