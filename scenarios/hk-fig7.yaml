# Fig. 7 of "Distributed Data Clustering via Opinion Dynamics", with its literal settings:
# 15 steps x 40 passes x (one maximum of 40 rounds + two averages of 100) = 144,000 rounds.
# A hundred rounds with weights of 1/n are far too few to average, so the run is reported as not
# converged. Its partition still equals the centralized one for 19 of the seeds 0 to 19.
network: {kind: geometric, sensors: 40, radius: 0.25}
data: {kind: positions}
protocol: {kind: hk, epsilon: 0.1, steps: 15, schedule: literal}
consensus: {update: plain, weights: uniform, rounds: 100, spread_rounds: 40}
