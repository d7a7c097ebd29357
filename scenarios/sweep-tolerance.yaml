# Accuracy against bytes, seconds and joules; see plots/cost.png:
#   wsnsim sweep sweep-tolerance.yaml
network: {kind: geometric, sensors: 100, degree: 12}
protocol: {kind: average}
sweep:
  vary:
    consensus.tolerance: {start: 1e-9, stop: 1e-1, count: 5, log: true}
    consensus.weights: [metropolis, best_constant]
  replicates: 10
