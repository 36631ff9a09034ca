"""Arrays of records, in place of NumPy's structured arrays. Each field is an array of its own."""
