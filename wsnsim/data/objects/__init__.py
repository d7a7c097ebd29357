"""Objects for ensemble clustering. Each kind of `data` registers itself in `OBJECT_SOURCES`."""
