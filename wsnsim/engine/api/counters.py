"""The run's counters, in the order of the arrays that hold them."""

INTEGER_COUNTERS = ("messages_sent", "messages_received", "frames_sent", "frames_received", "frames_lost", "bytes_sent")
"""As float64 they are exact up to 9e15."""
COUNTERS = (*INTEGER_COUNTERS, "time_s", "energy_j")
MESSAGES_SENT, MESSAGES_RECEIVED, FRAMES_SENT, FRAMES_RECEIVED, FRAMES_LOST, BYTES_SENT, TIME_S, ENERGY_J = range(8)
