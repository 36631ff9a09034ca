"""The ranks of a job: start-up, waiting, lockstep and failure."""
