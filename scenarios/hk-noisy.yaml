# Temperature and pressure in three zones, standardized, over a noisy and lossy radio.
seed: 1
network: {kind: geometric, sensors: 24, radius: 0.45}
radio: {loss: 0.1, noise: 0.02}
data: {kind: blobs, centers: [[18, 990], [25, 1000], [20, 1030]], spread: 0.5, scale: standard}
protocol: {kind: hk, epsilon: 0.8}
