"""The collective calls `average`, `maximum` and `flood`, in which all sensors take part."""
