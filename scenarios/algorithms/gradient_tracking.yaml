# Least squares by gradient tracking, which is exact without loss:
#   wsnsim run gradient_tracking.yaml --plugin gradient_tracking.py
network: {kind: geometric, sensors: 30, degree: 10}
data: {kind: uniform, low: -1, high: 1, dimensions: 5}  # Four features and a target.
protocol: {kind: gradient_tracking, step_size: 0.1}
