"""Topologies as arrays. Each kind is a `Topology` model that registers itself in `TOPOLOGIES`."""
