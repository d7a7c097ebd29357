# Least squares by NIDS, which is exact without loss and sends half as much as gradient tracking:
#   wsnsim run nids.yaml --plugin nids.py
network: {kind: geometric, sensors: 30, degree: 10}
data: {kind: uniform, low: -1, high: 1, dimensions: 5}  # Four features and a target.
protocol: {kind: nids, step_size: 0.3}
