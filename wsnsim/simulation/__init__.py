"""Setup, execution and evaluation of one run: from a validated scenario to a result."""
