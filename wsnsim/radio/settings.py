"""The scenario's `radio` section."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wsnsim.errors import format_suggestion
from wsnsim.radio.energy import CHIPS, Chip
from wsnsim.radio.mac import MACS
from wsnsim.radio.path_loss import PathLoss
from wsnsim.scenario import Section, make_validation_error

_MacNames: Any = Literal[*MACS]
_ChipForms: Any = Literal[*CHIPS] | Chip


def _validate_name(value: Any, names: Collection[str], description: str) -> str:
    """Return `value` in lower case if that is one of `names`, which `description` describes."""
    if not isinstance(value, str) or value.lower() not in names:
        raise make_validation_error(f"should be {description}, not {value!r}; {format_suggestion(value, names)}")
    return value.lower()


def _validate_mac(value: Any) -> str:
    return _validate_name(value, MACS, " or ".join(map(repr, MACS)))


def _validate_chip(value: Any) -> str | Chip:
    return (
        _validate_name(value, CHIPS, "a chip or its currents") if isinstance(value, str) else Chip.model_validate(value)
    )


class Radio(Section):
    loss: float = Field(0.0, ge=0, le=1)
    """Probability that a frame is lost, for each frame and receiver."""
    burst: float | None = Field(None, ge=1, le=1e6)
    """Mean length of a run of lost frames on a link. Default: each is lost on its own."""
    noise: float = Field(0.0, ge=0, le=1e100)
    """Standard deviation added to each real number received. Integers and bytes arrive exact."""
    mac: Annotated[str, BeforeValidator(_validate_mac, json_schema_input_type=_MacNames)] = "tdma"
    """Medium access: collision-free slots, or unslotted CSMA/CA."""
    jitter_s: float = Field(0.0, ge=0, le=3600)
    """Under `csma`, each frame first waits a random time of up to this, which eases contention."""
    max_retries: int = Field(3, ge=0, le=255)
    """Retransmissions of a frame that `send(..., ack=True)` gets no acknowledgment for."""
    round_period_s: float | None = Field(None, ge=1e-6, le=1e9)
    """A round starts each period, and radios sleep in between. A longer round takes several periods. Default: back to
    back."""
    chip: Annotated[str | Chip, BeforeValidator(_validate_chip, json_schema_input_type=_ChipForms)] = "cc2420"
    """`cc2420`, `nrf52840`, or the currents and sensitivity of another radio."""
    battery_j: float | None = Field(None, gt=0)
    """The energy after which a sensor dies. Default: no limit."""
    path_loss: PathLoss | None = None
    """Loss by distance, for a network with positions. `{}` takes every default."""
    transmit_dbm: float = Field(0.0, ge=-200, le=100)
    """The power sent, where links have gains: by `path_loss`, or from a gain file."""
    noise_floor_dbm: float | None = Field(None, ge=-200, le=100)
    """The noise at each receiver, where links have gains and their file gives none. Default: the
    noise that gives the chip its sensitivity."""

    @model_validator(mode="after")
    def _check_burst(self) -> Self:
        if self.burst and self.loss < 1 and self.burst < (min_burst := self.loss / (1 - self.loss)) * (1 - 1e-12):
            message = f"at a loss of {self.loss:g}, runs of losses average at least {min_burst:.6g} frames"
            raise make_validation_error(f"{message}, not {self.burst:g}", "burst")
        return self

    def pad_round(self, duration_us: Any) -> Any:
        """Return `duration_us`, an integer or an array of them, rounded up to a multiple of any `round_period_s`."""
        period_us = round(self.round_period_s * 1e6) if self.round_period_s else 1
        return -(-duration_us // period_us) * period_us

    @property
    def chip_model(self) -> Chip:
        return Chip(**CHIPS[self.chip]) if isinstance(self.chip, str) else self.chip
