"""What follows from a silent link: the recovery of an average, and the check by which sensors agree on failures."""
