# The error of three optimizers against their energy, without and with frame loss:
#   wsnsim sweep sweep-optimizers.yaml --plugin dgd.py --plugin gradient_tracking.py --plugin nids.py
#   wsnsim plot results/sweep-optimizers --x energy_j --by protocol.kind
network: {kind: geometric, sensors: 30, degree: 10}
data: {kind: uniform, low: -1, high: 1, dimensions: 5}  # Four features and a target.
protocol: {kind: dgd, round_count: 1000}
sweep:
  vary:
    protocol.kind: [dgd, gradient_tracking, nids]
    radio.loss: [0, 0.1]
  replicates: 10
