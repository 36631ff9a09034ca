"""NumPy's functions, a file for each topic."""
