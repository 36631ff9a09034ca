"""Which rank has which elements, and which boxes go to whom. Nothing here calls MPI."""
