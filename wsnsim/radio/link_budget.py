"""The signal-to-noise ratio of each link, and the error rate that follows from it."""

from typing import NamedTuple

import numpy as np

from wsnsim.network.graph import LinkQuality, Network
from wsnsim.radio import oqpsk, tossim
from wsnsim.radio.settings import Radio
from wsnsim.randomness import Seed


class FrameErrors(NamedTuple):
    """For each link, the log probability of reception: a term per frame plus a term per byte."""

    log_frame_success: np.ndarray
    log_byte_success: np.ndarray

    def compute_success(self, frame_bytes: np.ndarray | int, links: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the probability that a frame of `frame_bytes` on air is received on `links`."""
        return np.exp(self.log_frame_success[links] + self.log_byte_success[links] * frame_bytes)


def get_sensitivity_snr_db(network: Network) -> float:
    """Return the ratio at which the error curve of `network` loses 1 % of 20-byte frames."""
    return tossim.SENSITIVITY_SNR_DB if tossim.is_curve_used(network) else oqpsk.SENSITIVITY_SNR_DB


def compute_rssi_dbm(network: Network, radio: Radio, seed: Seed) -> np.ndarray | None:
    """Return each link's received power, or None if the links have no gains."""
    if radio.path_loss:
        return radio.transmit_dbm + radio.path_loss.compute_gain_db(network, seed, radio.chip_model.sensitivity_dbm)
    gain_db = (network.measurements or LinkQuality()).gain_db
    return None if gain_db is None else radio.transmit_dbm + gain_db


def compute_snr(network: Network, radio: Radio, rssi_dbm: np.ndarray) -> np.ndarray:
    """Return the linear signal-to-noise ratio of each link of `network`, given its `rssi_dbm`."""
    measured, sensitivity_dbm = network.measurements or LinkQuality(), radio.chip_model.sensitivity_dbm
    default_floor_dbm = radio.noise_floor_dbm
    if default_floor_dbm is None:
        default_floor_dbm = sensitivity_dbm - get_sensitivity_snr_db(network)
    file_floor_dbm = np.nan if measured.noise_floor_dbm is None else measured.noise_floor_dbm
    floor_dbm = np.nan_to_num(file_floor_dbm, nan=default_floor_dbm)
    return oqpsk.convert_from_db((rssi_dbm - floor_dbm).clip(-120, 120))


def compute_frame_errors(network: Network, snr: np.ndarray) -> FrameErrors:
    """Return the error rates of the links of `network`, given each one's linear `snr`."""
    if tossim.is_curve_used(network):
        return FrameErrors(tossim.compute_log_frame_success(snr), np.zeros(len(snr)))
    return FrameErrors(np.zeros(len(snr)), _compute_log_byte_success(snr))


def _compute_log_byte_success(snr: np.ndarray) -> np.ndarray:
    """Return the log probability that O-QPSK receives a byte correctly, for each linear `snr`."""
    is_weak, log_success = snr < oqpsk.ERROR_FREE_SNR, np.zeros(len(snr))
    log_success[is_weak] = 8 * oqpsk.compute_log_bit_success(snr[is_weak])
    return log_success
