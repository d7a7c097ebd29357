"""The simulation engine: sensor processes, the scheduler that serves them, and the link layer under it."""
