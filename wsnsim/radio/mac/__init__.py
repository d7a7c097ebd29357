"""Medium access control. Each MAC is one `Mac` subclass in `MACS`. Importing this package loads no Numba."""

from wsnsim.radio.mac import tdma, csma  # noqa: F401, I001 (they register themselves, the default first)
from wsnsim.radio.mac.base import MACS, Load, Mac, MacContext, RadioStates, RoundProfile, RoundUsage, Transmission

__all__ = ["MACS", "Load", "Mac", "MacContext", "RadioStates", "RoundProfile", "RoundUsage", "Transmission"]
