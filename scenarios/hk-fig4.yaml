# Fig. 4 of "Distributed Data Clustering via Opinion Dynamics": HK on 200 uniform readings.
# kmeans-fig4.yaml runs k-means on the same readings.
network: {kind: geometric, sensors: 200, radius: 0.15}
data: {kind: uniform, dimensions: 2}
protocol: {kind: hk, epsilon: 0.06, method: centralized}
