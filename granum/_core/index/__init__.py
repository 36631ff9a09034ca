"""`array[index]`: one `get` and one `put`, over slices, masks and index arrays."""
