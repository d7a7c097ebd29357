# The clusters that HK finds as its confidence bound grows, computed without a radio:
#   wsnsim sweep sweep-epsilon.yaml
network: {kind: geometric, sensors: 100, degree: 12}
data: {kind: positions}
protocol: {kind: hk, epsilon: 0.1, method: centralized}
sweep:
  vary:
    protocol.epsilon: {start: 0.05, stop: 0.3, step: 0.025}
    network.sensors: [50, 100, 200]
  replicates: 20
