"""Protocols that cluster the sensors' readings. Importing the package registers them."""

from wsnsim.protocols.clustering import hk, kmeans  # noqa: F401
