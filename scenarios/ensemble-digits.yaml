# Section 4.2 of "Distributed Ensemble Clustering in Networked Multi-Agent Systems", with its
# literal settings: the network of eq. (18), the weights of eq. (12), and k-means throughout.
# Twenty rounds cannot reach the default tolerance, so a looser one is set.
network:
  kind: edges
  edges: [[0, 2], [0, 3], [0, 9], [1, 2], [1, 3], [1, 4], [1, 5], [1, 6], [1, 7], [2, 3],
          [2, 6], [2, 9], [3, 4], [3, 6], [3, 8], [3, 9], [4, 8], [5, 6], [5, 7]]
data: {kind: digits}
protocol:
  kind: ensemble
  clusters: 10
  objects: 0.5
  features: 0.5
  partitioner: kmeans
  checkpoints: [1, 2, 4, 8]
consensus: {update: plain, weights: best_constant, rounds: 20, tolerance: 0.01}
