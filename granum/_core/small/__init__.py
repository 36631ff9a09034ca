"""The one door to NumPy, for work that is too small to record: read-only inputs, declared outputs."""
