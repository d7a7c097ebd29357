name: scenario
seed: 0
replicate: 0
engine: auto
network:
  kind: edges
  edges:
  - ['007', =7]
  - [=7, NA]
  directed: false
radio: {loss: 0.0, noise: 0.0, mac: tdma, jitter_s: 0.0, max_retries: 3, chip: cc2420,
  transmit_dbm: 0.0}
data:
  kind: values
  noise: 0.0
  scale: none
  values:
  - [0.0]
  - [1.0]
  - [9.0]
protocol: {kind: hk, method: consensus, epsilon: 2.0, schedule: vector, size: roster,
  min_size: 1, refine: false}
consensus: {update: ratio, tolerance: 1.0e-09, stop: planned}
failures: []
byzantine: []
record: {every: 25, similarity: false, trace: false, max_trace_rows: 5000000}
