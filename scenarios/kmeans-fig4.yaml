# Fig. 4 of "Distributed Data Clustering via Opinion Dynamics": with the 63 clusters that
# hk-fig4.yaml finds, k-means has a lower objective but puts centroids closer than epsilon.
network: {kind: geometric, sensors: 200, radius: 0.15}
data: {kind: uniform, dimensions: 2}
protocol: {kind: kmeans, clusters: 63, start: random, epsilon: 0.06, method: centralized}
