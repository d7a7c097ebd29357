# One panel of Fig. 2 of "Distributed Data Clustering via Opinion Dynamics": 100 equidistant
# opinions end in five clusters.
network: {kind: geometric, sensors: 100, radius: 0.3}
data: {kind: equidistant}
protocol: {kind: hk, epsilon: 0.1}
