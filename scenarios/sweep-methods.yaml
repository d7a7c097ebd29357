# What the partition of hk-demo.yaml costs by each method:
#   wsnsim sweep sweep-methods.yaml
seed: 1
network: {kind: geometric, sensors: 60, radius: 0.28}
radio: {loss: 0.1}
data: {kind: positions}
protocol: {kind: hk, epsilon: 0.2}
sweep:
  vary:
    protocol.method: [consensus, flood, tree]
