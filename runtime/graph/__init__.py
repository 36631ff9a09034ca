"""Bases, and the window in which operations on them wait for a flush."""
