"""The figures of the two papers, each of which compares several runs or sweeps."""
