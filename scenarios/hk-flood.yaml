# The clusters of hk-demo.yaml for far fewer bytes: flood the readings once, and compute locally.
seed: 1
network: {kind: geometric, sensors: 60, radius: 0.28}
radio: {loss: 0.1}
data: {kind: positions}
protocol: {kind: hk, epsilon: 0.2, method: flood}
