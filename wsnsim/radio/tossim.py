"""The error curve of TOSSIM (TinyOS, CpmModelC.nc), which was fitted to measured CC2420 links."""

import numpy as np
from scipy.special import log_ndtr

from wsnsim.network.graph import Network

SENSITIVITY_SNR_DB = 5.9758
"""The signal-to-noise ratio at which 1 % of frames are lost."""
LOCK_SINR = 10**0.3
"""Up to this linear ratio (3 dB), fewer than one frame in a million is received."""
_SLOPE_PER_DB, _MIDPOINT_DB, _SYMBOL_COUNT = 0.9794, 2.3851, 46


def is_curve_used(network: Network) -> bool:
    """Return whether the gains of `network` were read from a TOSSIM file, so that they follow this curve."""
    return network.measurements is not None and network.measurements.is_tossim


def compute_log_frame_success(snr: np.ndarray) -> np.ndarray:
    """Return the log probability that a frame of any length is received, for each linear `snr`."""
    snr_db = 10 * np.log10(snr.clip(min=1e-12))
    return _SYMBOL_COUNT * log_ndtr(_SLOPE_PER_DB * (snr_db - _MIDPOINT_DB))
