"""Clustering algorithms and metrics, independent of the network simulation."""
