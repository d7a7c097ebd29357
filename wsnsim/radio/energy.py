"""Radio chips: their supply currents and receiver sensitivity."""

import numpy as np
from pydantic import Field

from wsnsim.scenario import Section

RADIO_STATES = ("transmit", "receive", "listen", "sleep")


class Chip(Section):
    volts: float = Field(3.0, gt=0, le=1e6)
    """The supply voltage."""
    transmit_ma: float = Field(ge=0, le=1e9)
    """The current while a frame goes out, in mA."""
    receive_ma: float = Field(ge=0, le=1e9)
    """The current while a frame comes in."""
    listen_ma: float | None = Field(None, ge=0, le=1e9)
    """The current while the receiver is on and no frame comes in. Default: `receive_ma`."""
    sleep_ma: float = Field(ge=0, le=1e9)
    """The current while the radio is off."""
    sensitivity_dbm: float = Field(-95.0, ge=-200, le=100)
    """The received power at which 1 % of 20-byte frames are lost. Default: the CC2420's."""

    @property
    def watts(self) -> np.ndarray:
        """The power in each of the `RADIO_STATES`."""
        listen_ma = self.receive_ma if self.listen_ma is None else self.listen_ma
        currents = [self.transmit_ma, self.receive_ma, listen_ma, self.sleep_ma]
        return self.volts * np.array(currents) / 1000


CHIPS = {
    # Texas Instruments, CC2420 datasheet SWRS041c: transmitting at 0 dBm; asleep is "power down".
    "cc2420": {"transmit_ma": 17.4, "receive_ma": 18.8, "sleep_ma": 0.020, "sensitivity_dbm": -95},
    # Nordic Semiconductor, nRF52840 product specification: IEEE 802.15.4 mode at 0 dBm, with the
    # crystal oscillator and the DC/DC converter (IRADIO_TX5 and IRADIO_RX2).
    "nrf52840": {
        "transmit_ma": 6.40,
        "receive_ma": 6.53,
        "sleep_ma": 0.00316,
        "sensitivity_dbm": -100,
    },
}
