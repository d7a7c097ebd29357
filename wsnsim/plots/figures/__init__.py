"""The figures of a run: one module for each, whose name is the stem of the output file.

Each module defines `figure(result)`, which returns a Matplotlib figure, or None if not applicable.
"""
