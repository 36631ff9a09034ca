"""From a loop's Python tree, and the values that it finds, to a workunit.

Each statement first checks whatever could make Python do anything unusual, and only then stores. A failed check leaves
the nest with all variables as they were before the statement, and Python goes on from there. So errors, warnings and
large integers need no code here: a check that is too strict costs time, but never changes a result.
"""
