"""The commands of `python -m granum` that describe and test a machine."""
