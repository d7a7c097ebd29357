# Robots cluster by position, and gather at their centroids: wsnsim run robots.yaml --plugin robots.py
# `wsnsim plot results/robots --animate` then shows them move.
network: {kind: geometric, sensors: 40, radius: 0.45, mobility: {kind: steered}}
radio: {loss: 0.1}
protocol: {kind: robots, epsilon: 0.2, speed: 0.02}
