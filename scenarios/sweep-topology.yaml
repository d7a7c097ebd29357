# The cost of an exact average on four topologies as frame loss increases:
#   wsnsim sweep sweep-topology.yaml
#   wsnsim compare results/sweep-topology --by network.kind --baseline geometric
network: {kind: geometric, sensors: 30, degree: 8}
protocol: {kind: average}
sweep:
  vary:
    network.kind: [ring, star, complete, geometric]
    radio.loss: {start: 0, stop: 0.5, step: 0.1}
  replicates: 10
