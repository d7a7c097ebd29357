# The largest reading propagates over a grid, one hop per round.
network: {kind: grid, rows: 8, columns: 8}
protocol: {kind: maximum}
