# An exact mean under contention, on links that fade with distance and lose frames in bursts.
# See plots/links.png and plots/losses.png. Compare: --set radio.mac=tdma, or radio.jitter_s=0.1
network: {kind: geometric, sensors: 50, degree: 12}
radio:
  mac: csma
  burst: 3
  path_loss: {exponent: 3, shadowing_db: 4}
data: {kind: uniform, low: 15, high: 25}
protocol: {kind: average}
