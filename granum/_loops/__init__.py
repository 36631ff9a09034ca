"""Compiles the user's Python loops. `docs/loops.md` says what users see.

rewrite   puts a site into the head of each loop; `launcher`, `notebook` and `fuse` all go through it
sites     counts a loop's work, and decides whether it is compiled
lower/    types the loop for the values that it finds, and writes a workunit
nest      runs that: `words` carries values in and out, and `memory` reaches the arrays
shards    divides independent turns among the ranks that hold their rows
resume    has Python finish a turn in which the workunit has met anything unusual
"""
