"""The error curve of IEEE 802.15.4's O-QPSK modulation at 2.4 GHz."""

import math
from typing import Any

import numpy as np

SENSITIVITY_SNR_DB = 0.5087
"""The signal-to-noise ratio at which 1 % of 20-byte frames (26 bytes on air) are lost."""
ERROR_FREE_SNR = 8.0
"""From this ratio (9 dB) on, fewer than one bit in 1e34 is wrong."""
_TERMS = tuple(float((-1) ** k * math.comb(16, k)) for k in range(17))


def convert_from_db(decibels: Any) -> Any:
    """Return `decibels` as a linear ratio."""
    return 10.0 ** (decibels / 10)


def compute_log_bit_success(snr: Any) -> Any:
    """Return the log probability that a bit is received correctly at the linear `snr`."""
    errors = 0.0 * snr
    for k in range(2, 17):
        errors += _TERMS[k] * np.exp(20 * snr * (1 / k - 1))
    return np.log1p(-errors / 30)
