# Fig. 5 of "Distributed Data Clustering via Opinion Dynamics": k-means improves on HK's five
# clusters and keeps their separation. The seed is the first that gives five, as in the paper.
seed: 2
network: {kind: geometric, sensors: 200, radius: 0.15}
data: {kind: uniform, dimensions: 2}
protocol: {kind: hk, epsilon: 0.18, refine: true, method: centralized}
