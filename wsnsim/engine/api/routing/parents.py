"""A sensor's choice of its parent, by the expected transmissions (ETX) of the whole path to the sink."""

from wsnsim.engine.api.types import SensorId


class ParentSelector:
    """The candidates of the current epoch, and the measurements of their links from all epochs."""

    def __init__(self) -> None:
        self.candidates: dict[SensorId, tuple[float, int]] = {}
        """The advertised path cost and depth of each neighbor that has sent a beacon."""
        self._measurements: dict[SensorId, tuple[int, int]] = {}
        """The acknowledgments and the transmissions on the link to each neighbor."""

    def add_measurement(self, neighbor: SensorId, ack_count: int, transmission_count: int) -> None:
        """Count `transmission_count` transmissions to `neighbor`, of which `ack_count` were acknowledged."""
        acks, transmissions = self._measurements.get(neighbor, (0, 0))
        self._measurements[neighbor] = acks + ack_count, transmissions + transmission_count

    def reject_candidate(self, neighbor: SensorId, transmission_count: int) -> None:
        """Remove `neighbor`, which acknowledged none of `transmission_count` transmissions, until its next beacon."""
        self.candidates.pop(neighbor, None)
        self._measurements[neighbor] = 0, transmission_count

    def get_measurement(self, neighbor: SensorId) -> tuple[int, int]:
        """Return the acknowledgments and the transmissions on the link to `neighbor`."""
        return self._measurements.get(neighbor, (0, 0))

    def estimate_path_cost(self, neighbor: SensorId) -> float:
        """Return the expected transmissions to the sink through `neighbor`. An untested link counts as perfect."""
        acks, transmissions = self._measurements.get(neighbor, (0, 0))
        return self.candidates[neighbor][0] + (transmissions + 1) / (acks + 1)

    def find_best_candidate(self) -> SensorId:
        """Return the candidate with the lowest path cost. Of equal ones, it is the first that was received."""
        return min(self.candidates, key=self.estimate_path_cost)
