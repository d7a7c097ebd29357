# The honest sensors agree although two send false values. With --set protocol.fault_count=0 they do not:
#   wsnsim run wmsr.yaml --plugin wmsr.py
network: {kind: erdos_renyi, sensors: 20, probability: 0.7}
radio: {loss: 0.1}
data: {kind: uniform, low: 18, high: 24}
protocol: {kind: wmsr, fault_count: 2}
byzantine: [{sensor: 0, value: 1000}, {sensor: 1, value: 500}]
