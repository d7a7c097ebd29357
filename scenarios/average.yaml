# The mean of 100 readings, exact although 30 % of the frames are lost.
# Compare with the papers' rule: --set consensus.update=plain
network: {kind: geometric, sensors: 100, degree: 12}
radio: {loss: 0.3}
data: {kind: uniform, low: 15, high: 25}
protocol: {kind: average}
