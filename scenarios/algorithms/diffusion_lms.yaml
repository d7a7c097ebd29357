# Sensors identify a filter from their own noisy samples and their neighbors' estimates:
#   wsnsim run diffusion_lms.yaml --plugin diffusion_lms.py
network: {kind: geometric, sensors: 30, degree: 10}
radio: {loss: 0.1}
protocol: {kind: diffusion_lms, taps: [1, -0.5, 0.25, 0.1], step_size: 0.01}
