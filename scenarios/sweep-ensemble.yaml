# The bytes that ensemble clustering of the digits takes by each method; see plots/cost.png:
#   wsnsim sweep sweep-ensemble.yaml
network: {kind: geometric, sensors: 10, degree: 4}
data: {kind: digits}
protocol: {kind: ensemble}
sweep:
  vary:
    protocol:
      - {kind: ensemble, objects: 0.5, features: 0.5, method: consensus}
      - {kind: ensemble, objects: 0.5, features: 0.5, subsample: 200}
      - {kind: ensemble, objects: 0.5, features: 0.5, subsample: 50}
      - {kind: ensemble, objects: 0.5, features: 0.5, neighbors: 10}
      - {kind: ensemble, objects: 0.5, features: 0.5, neighbors: 3}
      - {kind: ensemble, objects: 0.5, features: 0.5, neighbors: 3}
      - {kind: ensemble, objects: 0.5, features: 0.5, method: flood}
      - {kind: ensemble, objects: 0.5, features: 0.5, method: tree}
    consensus.bits: [64, 64, 64, 64, 64, 8, 64, 64]
  zip: [[protocol, consensus.bits]]
  replicates: 5
