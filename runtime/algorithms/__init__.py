"""Distributed algorithms: what a scan, a redistribution or a library call does when its step runs."""
