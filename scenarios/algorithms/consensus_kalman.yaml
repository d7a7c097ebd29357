# Sensors track a target, although each measures it along only one direction:
#   wsnsim run consensus_kalman.yaml --plugin consensus_kalman.py
network: {kind: geometric, sensors: 30, degree: 10}
radio: {loss: 0.1}
data: {kind: uniform, low: 0, high: 3.14}  # The directions, in radians.
protocol: {kind: consensus_kalman, exchange_count: 10}
