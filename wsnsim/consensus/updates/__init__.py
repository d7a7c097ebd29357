"""The averaging algorithms. Each is an `Update` model that registers itself in `UPDATES`."""
