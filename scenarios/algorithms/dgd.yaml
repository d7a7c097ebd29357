# Least squares by decentralized gradient descent, which stops short of the solution:
#   wsnsim run dgd.yaml --plugin dgd.py
network: {kind: geometric, sensors: 30, degree: 10}
data: {kind: uniform, low: -1, high: 1, dimensions: 5}  # Four features and a target.
protocol: {kind: dgd, step_size: 0.02}
