# Distributed k-means on the sensors of hk-demo.yaml, over the same lossy radio.
seed: 1
network: {kind: geometric, sensors: 60, radius: 0.28}
radio: {loss: 0.1}
data: {kind: positions}
protocol: {kind: kmeans, clusters: 5}
