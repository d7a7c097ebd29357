# A protocol of your own: wsnsim run loudest.yaml --plugin loudest.py
network: {kind: ring, sensors: 12}
protocol: {kind: loudest, hops: 8}
