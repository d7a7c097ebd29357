# Sensors elect a leader and count themselves, over a radio that loses one frame in five.
network: {kind: geometric, sensors: 80, degree: 10}
radio: {loss: 0.2}
protocol: {kind: size}
