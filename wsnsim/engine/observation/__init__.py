"""What the observer of a run is shown."""
