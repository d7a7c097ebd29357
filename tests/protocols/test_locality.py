"""A sensor's output does not depend on data from more hops away than there are rounds."""

import numpy as np
import pytest

from tests.helpers import make_network_section, run_quietly
from tests.protocols.ensemble_helpers import run_on_labels

TWO_HOPS = {"rounds": 2, "spread_rounds": 2}
RADIOS = [{}, {"loss": 0.1}, {"noise": 1e-4}]


@pytest.mark.parametrize("radio", RADIOS)
@pytest.mark.parametrize("method", ["consensus", "flood"])
@pytest.mark.parametrize("algorithm", [1, 2])
def test_labels_from_three_hops_away_change_no_matrix(algorithm, method, radio):
    near = np.random.default_rng(0).integers(3, size=(3, 9)).tolist()
    protocol = {"algorithm": algorithm, "method": method, "clusters": 3}
    first, second = (
        run_on_labels([*near, far], protocol, radio=radio, consensus=TWO_HOPS)
        for far in ([0, 1, 2] * 3, [0] * 5 + [None] * 4)
    )
    # Values are encoded relative to a reference that depends on all inputs, which affects the noise.
    assert abs(first.similarity[0] - second.similarity[0]).max() <= radio.get("noise", 0)
    assert first.labels["0"].equals(second.labels["0"])
    assert abs(first.similarity[2] - second.similarity[2]).max() > 0.01


@pytest.mark.parametrize("radio", RADIOS)
@pytest.mark.parametrize("method", ["consensus", "flood"])
@pytest.mark.parametrize("protocol", [{"kind": "hk", "epsilon": 0.5}, {"kind": "kmeans", "initial": [0.1, 0.7]}])
def test_a_distant_reading_changes_no_centroid(protocol, method, radio):
    def compute_centroids(far):
        result = run_quietly(
            make_network_section("line", 12),
            protocol | {"method": method, "steps": 1},
            data={"kind": "values", "values": [*np.linspace(0.9, 0, 11).tolist(), far]},
            radio=radio,
            consensus=TWO_HOPS,
        )
        return result.sensors["output_0"].to_numpy()

    first, second = compute_centroids(0.05), compute_centroids(0.45)
    assert first[0] == pytest.approx(second[0], abs=1e-12)
    assert abs(first[-1] - second[-1]) > 0.01
