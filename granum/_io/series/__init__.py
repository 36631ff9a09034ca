"""Output in time. `frames` has the rules, and each format a `Store` that no kill can leave unreadable."""
