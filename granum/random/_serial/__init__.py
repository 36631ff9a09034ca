"""NumPy's own stream of a `RandomState`. It cannot jump ahead, so every rank draws all of it and keeps its share."""
