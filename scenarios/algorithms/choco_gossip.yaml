# An exact average of 100 numbers, sent at 4 bits each:
#   wsnsim run choco_gossip.yaml --plugin choco_gossip.py
network: {kind: geometric, sensors: 30, degree: 10}
data: {kind: uniform, dimensions: 100}
protocol: {kind: choco_gossip, codec: quantizer, bits: 4, round_count: 300}
