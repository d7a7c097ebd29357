# Section 2.3 of "Distributed Ensemble Clustering in Networked Multi-Agent Systems": four
# clusterings of seven objects. plots/similarity shows Figs. 1 and 2.
network: {kind: ring, sensors: 4}
data:
  kind: labels
  values:
    - [1, 1, 1, 2, 2, 3, 3]
    - [2, 2, 2, 3, 3, 1, 1]
    - [1, 1, 2, 2, 2, 3, 3]
    - [1, 2, null, 1, 2, null, null]
protocol: {kind: ensemble, clusters: 3}
record: {similarity: true}
