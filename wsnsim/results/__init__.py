"""Recording of a run, and the files of result and sweep directories."""
