# Averaging without rounds: wsnsim run gossip.yaml --plugin gossip.py
network: {kind: geometric, sensors: 30, degree: 10}
radio: {mac: csma, loss: 0.1}
data: {kind: uniform, low: 15, high: 25}
protocol: {kind: gossip, period_s: 1, duration_s: 300}
