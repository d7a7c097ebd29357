# Two sensors fail on schedule and the busiest deplete their batteries. The survivors still agree.
# See plots/energy.png, and `died` and `lifetime_s` in summary.json.
network: {kind: geometric, sensors: 60, degree: 14}
radio: {loss: 0.1, chip: nrf52840, battery_j: 0.25}
failures:
  - {sensor: 7, at_round: 20}
  - {sensor: 31, at_s: 2.5}
data: {kind: uniform, low: 15, high: 25}
protocol: {kind: average}
