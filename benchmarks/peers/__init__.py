"""The same workload in other simulators. Nothing here imports wsnsim.

Each peer has a function from a `Workload` to a `PeerResult`. It times only its round loop, not the construction
of its network and nodes.
"""
