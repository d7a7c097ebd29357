"""The headings of the scenario reference, which its links use as anchors."""

import re

from tests.helpers import ROOT


def test_reference_headings_are_unique():
    headings = re.findall(r"(?m)^## (.+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8"))
    assert {"network.positions", "network.positions (ids, points)"} <= set(headings)
    assert len(set(headings)) == len(headings)
