# An update rule of your own: wsnsim run trimmed.yaml --plugin trimmed.py
# One sensor is Byzantine and sends 1000. The others still agree on a value within the range of their readings.
# With --set consensus.update=plain it pulls them away, and the run reports the miss.
network: {kind: erdos_renyi, sensors: 12, probability: 0.8}
radio: {loss: 0.1}
data: {kind: values, values: [19, 22, 20, 21, 18, 23, 20, 19, 22, 21, 20, 21]}
protocol: average
consensus: {update: trimmed, rounds: 60}
byzantine: [{sensor: 11, value: 1000}]
