# Sensors track the mean of inputs that oscillate:
#   wsnsim run dynamic_consensus.yaml --plugin dynamic_consensus.py
network: {kind: geometric, sensors: 30, degree: 10}
protocol: {kind: dynamic_consensus, period_rounds: 200}
