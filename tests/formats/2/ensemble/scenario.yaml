name: scenario
seed: 0
replicate: 0
engine: auto
network: {kind: line, sensors: 2}
radio: {loss: 0.0, noise: 0.0, mac: tdma, jitter_s: 0.0, max_retries: 3, chip: cc2420,
  transmit_dbm: 0.0}
data:
  kind: labels
  values:
  - [0, 0, 1, 1]
  - [0, null, null, 1]
protocol: {kind: ensemble, algorithm: 2, method: consensus, clusters: 2, objects: 1.0,
  features: 1.0, confidence: none, partitioner: spectral, sample: 5000, compare_all_features: false}
consensus: {update: ratio, tolerance: 1.0e-09, stop: planned}
failures: []
byzantine: []
record: {similarity: true, trace: false, max_trace_rows: 5000000}
