# Section 4.3 of "Distributed Ensemble Clustering in Networked Multi-Agent Systems": half of the
# sensors hold the visual features of 5,000 images, and half the words of their captions.
# It needs two files in its directory, which docs/papers.md describes.
network:
  kind: edges
  edges: [[0, 2], [0, 3], [0, 9], [1, 2], [1, 3], [1, 4], [1, 5], [1, 6], [1, 7], [2, 3],
          [2, 6], [2, 9], [3, 4], [3, 6], [3, 8], [3, 9], [4, 8], [5, 6], [5, 7]]
data: {kind: file, path: Corel5k-sparse.arff, truth_file: cd_labels.txt}
protocol:
  kind: ensemble
  clusters: 50
  views: {visual: 1..499, words: 500..873}
  pca: 50
  partitioner: kmeans
  compare_all_features: true
consensus: {update: plain, weights: best_constant, rounds: 20, tolerance: 0.01}
