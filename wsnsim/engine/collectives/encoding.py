"""The number format of one `average`: its rule, and the origin and unit of its values."""

from functools import cached_property

import numpy as np

from wsnsim.consensus import number_format
from wsnsim.consensus.fixed_point import build_fixed_point_rule
from wsnsim.consensus.plan import Plan
from wsnsim.consensus.rule import Rule
from wsnsim.engine.kernel.state import ConsensusState
from wsnsim.errors import InputError

_MIN_SCALE = 1e-280
"""The smallest half-width of a fixed-point range, at which the quanta per unit of input are still finite."""


def select_rule(plan: Plan, keeps_format: bool) -> Rule:
    """Return the rule of an average under `plan`, or a cheaper equivalent unless `keeps_format`."""
    if plan.fixed_point:
        return build_fixed_point_rule(plan.fixed_point.bits)
    update = plan.settings.update
    is_literal = number_format.has_running_totals(plan) or keeps_format
    return update.rule if is_literal else update.ideal_radio_rule or update.rule


class InputEncoding:
    """The `inputs` of the `members`, and their representation in `state`."""

    def __init__(self, state: ConsensusState, members: np.ndarray, inputs: np.ndarray) -> None:
        self._state, self._members, self._inputs = state, members, inputs
        self.extremes = np.array([inputs.min(axis=0), inputs.max(axis=0)])
        """The true minimum and maximum of each element. Sensors must not use them."""
        self.spread = self.extremes[1] - self.extremes[0]
        self._limit = np.inf
        """The magnitude at which the number format saturates."""

    def load_inputs(self, plan: Plan, low: np.ndarray, high: np.ndarray) -> None:
        """Load the inputs in the format that `plan` needs for elements from `low` to `high`."""
        if not plan.fixed_point:
            return self.load_floats(plan, low, high)
        state = self._state
        state.origin, state.scales = (low + high) / 2, np.maximum((high - low) / 2, _MIN_SCALE)
        state.unit = plan.fixed_point.unit
        self._limit = 1.0
        state.load_inputs(self._members, self._inputs, self._limit)

    def load_floats(self, plan: Plan, low: np.ndarray, high: np.ndarray) -> None:
        """Load the inputs unscaled, relative to an origin near `low` and `high`, for an average under `plan`."""
        if plan.settings.update.is_linear:
            self._state.origin = number_format.choose_origin(low, high)
        if self._state.rule.has_denominators:
            self._state.unit = number_format.choose_unit((high - low).max(), plan.noise)
            self._state.scales.fill(self._state.unit)
        self._state.load_inputs(self._members, self._inputs)

    def reload_inputs(self) -> None:
        """Discard the state's progress, and load the inputs again in the same format."""
        self._state.clear_values()
        self._state.load_inputs(self._members, self._inputs, self._limit)

    def check_bounds(self, bounds: tuple[float, float], ids: np.ndarray) -> None:
        """Raise InputError, with one of the sensors' `ids`, if an input is outside `bounds`."""
        low, high = bounds
        if self.extremes.min() < low or self.extremes.max() > high:
            row, element = np.argwhere((self._inputs < low) | (self._inputs > high))[0]
            raise InputError(
                f"sensor {ids[self._members[row]]} averages {self._inputs[row, element]:g}, which a fixed-point number "
                f"from {low:g} to {high:g} cannot hold; widen consensus.range or the call's bounds",
                "consensus.bits",
            )

    @cached_property
    def centered_inputs(self) -> np.ndarray:
        """The inputs by [element, member], relative to the state's origin."""
        return np.subtract(
            self._inputs.T, self._state.origin[:, None], out=self._state.pool.allocate_array(self._inputs.T.shape)
        )
