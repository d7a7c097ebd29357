"""The link weights and round budgets that are computed before a run and given to the sensors as configuration."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wsnsim.consensus import diagnostics, lossy_dynamics
from wsnsim.consensus.fixed_point import FixedPointFormat, PackedFraming
from wsnsim.consensus.links import FALLBACK_FRACTION, WEAK_DELIVERY, LinkSubset
from wsnsim.consensus.settings import DEFAULT_TOLERANCE, MAX_ROUNDS, Consensus
from wsnsim.consensus.spectrum import Spectrum
from wsnsim.consensus.tail_bounds import compute_loss_burst_bound
from wsnsim.consensus.weights import Weights, choose_default_weights
from wsnsim.errors import InputError
from wsnsim.radio.channel import Channel
from wsnsim.radio.frames import VectorFraming

MIN_NOISY_WINDOW_ROUNDS = 200
_FIXED_POINT_TAIL_DIVISOR = 4
"""With `consensus.rounds`, a fixed-point average sums its last quarter."""
SCALAR_FRAMING = VectorFraming(1, has_denominators=True)
_ROUNDING_PER_ROUND = math.ulp(1.0) / 3
"""A bound on the rounding error that a round adds to a running total, relative to the inputs' spread.

Measured errors reach 0.18 ulp per round.
"""
_MIN_SPREAD_DELIVERY = 5e-5
"""After failures, a maximum or flood does not wait for a new link with a lower delivery probability."""
_MIN_ROUND_LIMIT = 1_000_000
"""A plan of up to this many rounds runs even if its tolerance is close to the rounding error."""


@dataclass(eq=False, repr=False)
class Plan:
    """The weights and round budgets for `settings` on `channel`. Each is computed on first use, without readings."""

    settings: Consensus
    channel: Channel
    relays: np.ndarray | None = None
    """The mask of the sensors without a reading, if there are any."""
    _min_spread_delivery: float = 0.0
    """Maxima and floods are planned without the links that have a lower delivery probability."""
    _plans_by_channel: dict[Channel, Plan] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.network, self.noise = self.channel.network, self.channel.radio.noise
        if self.noise and self.settings.is_fixed_point:
            raise InputError(
                f"{self.settings.bits} bits are sent as integers, and radio.noise applies only to real numbers; "
                "remove one of the two",
                "consensus.bits",
            )
        if self.settings.is_fixed_point and self.network.movement:
            raise InputError(
                f"{self.settings.bits} bits need a bound on the rounds between two receptions on a link, and "
                "network.mobility allows none; remove one of the two",
                "consensus.bits",
            )

    @cached_property
    def tolerance(self) -> float:
        """The error allowed in an average, as a fraction of its inputs' spread."""
        bits_tolerance = self.fixed_point.default_tolerance if self.fixed_point else 0.0
        return self.settings.tolerance or max(DEFAULT_TOLERANCE, bits_tolerance)

    # Links and weights

    @cached_property
    def links(self) -> LinkSubset:
        """The links that get a weight."""
        # Only a sensor that receives from a neighbor detects its failure. Under contention, the surveyed deliveries of
        # a link's two directions differ by sampling error alone.
        prefer_bidirectional = self.channel.can_fail or not self.channel.is_collision_free
        return LinkSubset.from_channel(self.channel).select_reliable(prefer_bidirectional).with_channel(self.channel)

    @cached_property
    def _initial_min_delivery(self) -> float:
        """The lowest delivery probability among the links of the run's first plan."""
        return self.links.min_delivery

    @cached_property
    def weight_scheme(self) -> Weights:
        return self.settings.weights or choose_default_weights(self.links.network)

    @cached_property
    def link_weights(self) -> np.ndarray:
        """The weight of each link of `network`, which is 0 outside `links`."""
        weights = np.zeros(self.network.link_count)
        weights[self.links.index] = self.weight_scheme.compute_link_weights(self.links.network)
        return weights

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.links.network, self.link_weights[self.links.index])

    @property
    def is_balanced(self) -> bool:
        """Whether each sensor's incoming and outgoing weights are guaranteed to have equal sums."""
        return self.links.network.is_symmetric and self.weight_scheme.is_balanced

    @property
    def is_linear(self) -> bool:
        """Whether an average applies one linear map to every element of a frame, independently of the values."""
        settings = self.settings
        return settings.update.is_linear and settings.stop == "planned" and not (self.noise or settings.is_fixed_point)

    # Derived plans

    def _derive_plan(self, links: LinkSubset, channel: Channel, keep_weights: bool) -> Plan:
        plan = replace(self, channel=channel)
        plan.links, plan._initial_min_delivery = links.with_channel(channel), self._initial_min_delivery
        if keep_weights:
            plan.weight_scheme, plan.link_weights = self.weight_scheme, self.link_weights
        return plan

    def adapt_to_framing(self, framing: VectorFraming) -> Plan:
        """Return the plan for messages of `framing`. Short frames can have a much higher delivery probability."""
        if (channel := self.channel.resize(framing)) is self.channel:
            return self
        if channel not in self._plans_by_channel:
            self._plans_by_channel[channel] = self._derive_plan(self.links, channel, keep_weights=True)
        return self._plans_by_channel[channel]

    def restrict_to(self, alive: np.ndarray) -> Plan:
        """Return the plan for the `alive` sensors, with unchanged weights."""
        return self._derive_plan(self.links.select_by_sensors(alive), self.channel, keep_weights=True)

    def exclude_weak_links(self) -> Plan:
        """Return the plan without the links below `WEAK_DELIVERY`, even if those connect the network."""
        if not self.links.has_weak_link:
            return self
        links = self.links.select_by_mask(np.asarray(self.links.delivery) >= WEAK_DELIVERY)
        return self._derive_plan(links, self.channel, keep_weights=False)

    def reconnect_survivors(self, alive: np.ndarray, framing: VectorFraming) -> Plan | None:
        """Return a plan with new weights that reconnects the `alive` sensors, or None if there is none.

        Bidirectional links are tried before one-way links, and links with at least `FALLBACK_FRACTION` of the first
        plan's lowest delivery before weaker ones. An average of `framing` must stay within the round limit.
        """
        if not self.settings.update.is_robust:
            return None
        candidates = LinkSubset.from_channel(self.channel).select_by_sensors(alive)
        min_delivery = FALLBACK_FRACTION * min(WEAK_DELIVERY, self._initial_min_delivery)
        best = self
        for links in (*map(candidates.select_bidirectional, (min_delivery, 0.0)), candidates.select_directed()):
            if links.component_count < best.links.component_count:
                plan = self._derive_plan(links, self.channel, keep_weights=False)
                plan._min_spread_delivery = min(min_delivery, _MIN_SPREAD_DELIVERY)
                best = plan if plan._is_plannable(framing) else best
        return None if best is self else best

    def describe_partition(self, alive: np.ndarray, framing: VectorFraming) -> str | None:
        """Return why the `alive` sensors are not strongly connected for messages of `framing`, or None if they are."""
        if message := diagnostics.describe_partition(self.channel, self.links, alive, framing, self.settings.update):
            return message
        if self._spread_links.component_count > self.links.component_count and self.links.has_weak_link:
            return f"for full frames the survivors need {diagnostics.describe_weakest_link(self.links)}"
        return None

    # Averages

    def make_average_framing(self, width: int) -> VectorFraming:
        """Return the framing of an average of `width` elements."""
        return PackedFraming(
            width, has_denominators=self.settings.update.rule.has_denominators, number_bits=self.settings.bits
        )

    @cached_property
    def fixed_point(self) -> FixedPointFormat | None:
        """The format of an average's numbers, or None if they are floats."""
        if not self.settings.is_fixed_point:
            return None
        spectrum = self.spectrum
        local_fraction = lossy_dynamics.compute_local_mass_fraction(self.links, spectrum.weights)
        min_mass = max(spectrum.min_stationary_mass, 1e-16) * local_fraction * self._sensing_fraction
        return FixedPointFormat(self.settings.bits, self.loss_burst_bound * spectrum.max_stationary_mass, min_mass)

    @cached_property
    def averaging_rounds(self) -> int:
        if self.fixed_point:
            self.fixed_point.compute_tail_rounds(self.tolerance)  # Raises if the bits cannot reach the tolerance.
        return self.settings.rounds or self._planned_rounds

    @cached_property
    def _planned_rounds(self) -> int:
        """The rounds in which an average reaches the tolerance. Raises InputError if they exceed the limit."""
        if self.links.max_loss_probability == 1:
            raise diagnostics.build_total_loss_error(self.channel, self.links, "rounds")
        spectrum, update = self.spectrum, self.settings.update
        # The largest error is at most the 2-norm, which starts below sqrt(n) * spread / 2.
        reduction = self.tolerance / math.sqrt(self.network.sensor_count) * max(spectrum.min_stationary_mass, 1e-16)
        reduction *= self._sensing_fraction
        if self.links.max_loss_probability:
            rate = lossy_dynamics.compute_convergence_rate(self.links, spectrum, self.channel.is_collision_free)
            rounds = -math.log(reduction) / rate
        else:
            rounds = update.compute_round_count(spectrum, reduction)
        if not spectrum.is_symmetric:
            # A non-normal matrix converges at its asymptotic rate only after mass has crossed the network.
            rounds = 1.2 * rounds + 2 * self.compute_spread_rounds(1, uses_planned_rounds=True)
        if update.is_robust and self.noise:
            rounds = 2 * max(math.ceil(rounds), MIN_NOISY_WINDOW_ROUNDS)
        elif update.is_robust:
            rounds += self._planned_tail_rounds - 1
        return self._check_round_count(max(math.ceil(rounds), 1), "rounds", self._max_averaging_rounds)

    def _check_round_count(self, round_count: int, key: str, limit: int = MAX_ROUNDS) -> int:
        """Return `round_count`, or raise an InputError that names `consensus.KEY` if it exceeds `limit`."""
        if round_count > limit:
            raise diagnostics.build_round_limit_error(self.channel, self.links, key, round_count, limit)
        return round_count

    def _is_plannable(self, framing: VectorFraming | None = None) -> bool:
        """Return whether the weights exist and an average (of `framing`) is within the round limit."""
        try:
            return (self.adapt_to_framing(framing) if framing else self)._planned_rounds > 0
        except InputError:
            return False

    @property
    def _max_averaging_rounds(self) -> int:
        """The rounds after which the rounding error of a running total exceeds the tolerance."""
        if not self.settings.update.is_robust or self.noise or self.channel.is_ideal:
            return MAX_ROUNDS
        precise_rounds = int(self.tolerance / _ROUNDING_PER_ROUND)
        if self.settings.stop == "distributed" and self.links.min_delivery < WEAK_DELIVERY:
            precise_rounds //= 10  # Termination checks and loss bursts take about ten times the planned rounds.
        return min(max(precise_rounds, _MIN_ROUND_LIMIT), MAX_ROUNDS)

    @cached_property
    def loss_burst_bound(self) -> int:
        """The number of consecutive rounds in which every link delivers a frame, with high probability."""
        return compute_loss_burst_bound(self.links.max_loss_probability, self.network.sensor_count)

    @cached_property
    def _max_idle_rounds(self) -> int:
        """A bound on the consecutive rounds in which a sensor receives no mass.

        Contention makes many links equally weak, so several must be silent at once unless one link dominates.
        """
        needs_full_bound = (
            self.channel.is_collision_free
            or self.links.max_loss_probability == 1
            or lossy_dynamics.has_dominant_link(self.links, self.spectrum.weights)
        )
        return self.loss_burst_bound if needs_full_bound else math.ceil(self.loss_burst_bound / 4)

    @cached_property
    def _planned_tail_rounds(self) -> int:
        """The final rounds that cover a loss burst and average out the rounding of fixed-point numbers."""
        rounding_rounds = self.fixed_point.compute_tail_rounds(self.tolerance) if self.fixed_point else 0
        return max(self._max_idle_rounds, rounding_rounds)

    @cached_property
    def window_rounds(self) -> int:
        """The number of final rounds over which a robust update sums numerators and denominators before it divides.

        The sum averages out noise and rounding. Under loss it covers a sensor whose denominator has decayed to the
        rounding error during a loss burst.
        """
        if self.fixed_point:
            planned_rounds, fixed_rounds = self._planned_tail_rounds, self.settings.rounds
            return fixed_rounds // _FIXED_POINT_TAIL_DIVISOR if fixed_rounds else planned_rounds
        if not self.settings.update.is_robust or self.channel.is_ideal:
            return 0
        if self.settings.stop == "distributed":
            if self.links.min_delivery < WEAK_DELIVERY:
                _ = self._planned_rounds  # Raises if the running totals would lose the tolerance.
            return MIN_NOISY_WINDOW_ROUNDS if self.noise else self.loss_burst_bound
        if self.noise:
            return self.averaging_rounds // 2
        return min(self._max_idle_rounds, self.averaging_rounds // (10 if self.settings.rounds else 1))

    def compute_allowed_error(self, spread: np.ndarray) -> np.ndarray:
        """Return the largest error of a converged average whose inputs have this `spread`."""
        return self.tolerance * spread + (self.residual_error if self.settings.tolerance is None else 0.0)

    @cached_property
    def residual_error(self) -> float:
        """Three standard deviations of the noise after `window_rounds`. Loss correlates that of adjacent rounds."""
        if not self.noise:
            return 0.0
        if not (self.settings.rounds or self._is_plannable()):
            # Long messages exceed the round limit, so only averages of short ones will run.
            scalar_plan = self.adapt_to_framing(SCALAR_FRAMING)
            if scalar_plan.channel.frame_bytes < self.channel.frame_bytes:
                return scalar_plan.residual_error
        loss = self.links.max_loss_probability
        sample_count = max(self.window_rounds, MIN_NOISY_WINDOW_ROUNDS) * max(1 - loss, 0.01) / (1 + loss)
        return 3 * self.noise / math.sqrt(sample_count) / self._sensing_fraction

    @property
    def _sensing_fraction(self) -> float:
        """The fraction of sensors that have a reading. Relays add no mass, which raises the relative error."""
        return 1.0 if self.relays is None else 1 - self.relays.mean()

    # Maxima and floods

    @property
    def is_maximum_relayed(self) -> bool:
        """Whether each value of a maximum is relayed once, because max-consensus diverges under noise."""
        return bool(self.noise) and self.settings.update.is_robust

    @property
    def relay_error_bound(self) -> float:
        """Five standard deviations of the noise that a value accumulates across the network."""
        return self.noise and 5 * self.noise * math.sqrt(self._backbone.network.diameter_bound + 1)

    @cached_property
    def _spread_links(self) -> LinkSubset:
        """The links that the round budget of a maximum or flood allows for."""
        return self.links.select_by_mask(np.asarray(self.links.delivery) >= self._min_spread_delivery)

    @cached_property
    def _backbone(self) -> LinkSubset:
        return self._spread_links.select_backbone()

    def compute_spread_rounds(self, value_count: int, uses_planned_rounds: bool = False) -> int:
        """Return the rounds in which each of `value_count` values reaches every sensor.

        `consensus.spread_rounds` overrides them unless `uses_planned_rounds`, as for calls that decide control flow.
        """
        if self.settings.spread_rounds and not uses_planned_rounds:
            return self.settings.spread_rounds
        if self._backbone.max_loss_probability == 1:
            raise diagnostics.build_total_loss_error(self.channel, self.links, "spread_rounds")
        return self._check_round_count(self._backbone.compute_spread_rounds(value_count), "spread_rounds")

    def compute_repeat_count(self, fragment_count: int) -> int:
        """Return how often each sensor broadcasts each of the `fragment_count` fragments of a flood."""
        # After a failure the backbone may no longer connect all sensors.
        links = self._spread_links if self.channel.can_fail else self._backbone
        return compute_loss_burst_bound(links.max_loss_probability, fragment_count * self.network.sensor_count)
