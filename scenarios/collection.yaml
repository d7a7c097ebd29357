# Each sensor sends a reading to the sink every minute for half an hour, and one fails on the way.
# See plots/tree.png, plots/delivery.png and deliveries.parquet.
seed: 1
network: {kind: geometric, sensors: 60, radius: 0.28}
radio: {loss: 0.3, battery_j: 20000}
failures:
  - {sensor: 12, at_s: 600}
data: {kind: uniform, low: 15, high: 25}
protocol: {kind: collection, period_s: 60, duration_s: 1800}
