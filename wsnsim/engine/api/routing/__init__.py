"""The routing tree: the sensor program behind `collect`, `aggregate` and `disseminate`. See docs/trees.md."""
