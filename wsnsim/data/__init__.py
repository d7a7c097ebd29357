"""Sources of sensor readings. Each kind is a `Source` model that registers itself in `SOURCES`."""
