# Fig. 6 of "Distributed Data Clustering via Opinion Dynamics": HK isolates two outliers.
# The paper does not give its readings. These are five Gaussian groups and two isolated points.
network: {kind: geometric, sensors: 200, radius: 0.15}
data: {kind: file, path: hk-fig6.csv, id: id, columns: [x, y]}
protocol: {kind: hk, epsilon: 0.1, min_size: 2, refine: true, method: centralized}
