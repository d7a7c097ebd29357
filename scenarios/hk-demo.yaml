# Sixty sensors cluster themselves by position, over a radio that loses one frame in ten.
seed: 1
network: {kind: geometric, sensors: 60, radius: 0.28}
radio: {loss: 0.1}
data: {kind: positions}
protocol: {kind: hk, epsilon: 0.2}
