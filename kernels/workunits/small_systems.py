"""Linear systems so small that one work item solves each."""

from .. import language


@language.workunit
def eliminate(item, matrices, sides, singular, n, columns):
    """LU factors with partial pivoting take the place of the matrices, and the solutions that of the `sides`.

    It goes column by column, as OpenBLAS does, so that mostly the same pivots come out as zero as in NumPy.
    """
    a = item * n * n
    b = item * n * columns
    for k in range(n):
        best = k
        for row in range(n):
            known = pk.float64(0)
            for earlier in range(min(row, k)):
                known += matrices[a + row * n + earlier] * matrices[a + earlier * n + k]
            matrices[a + row * n + k] -= known
            if row > k and abs(matrices[a + row * n + k]) > abs(matrices[a + best * n + k]):
                best = row
        for column in range(n):
            held = matrices[a + best * n + column]
            matrices[a + best * n + column] = matrices[a + k * n + column]
            matrices[a + k * n + column] = held
        for column in range(columns):
            held = sides[b + best * columns + column]
            sides[b + best * columns + column] = sides[b + k * columns + column]
            sides[b + k * columns + column] = held
        if matrices[a + k * n + k] == 0:
            singular[0] = 1
        reciprocal = 1.0 / matrices[a + k * n + k]
        for row in range(k + 1, n):
            below = matrices[a + row * n + k]
            factor = below * reciprocal if abs(reciprocal) < pk.inf else below / matrices[a + k * n + k]
            matrices[a + row * n + k] = factor
            for column in range(columns):
                sides[b + row * columns + column] -= factor * sides[b + k * columns + column]
    for k in range(n - 1, -1, -1):
        for column in range(columns):
            rest = sides[b + k * columns + column]
            for later in range(k + 1, n):
                rest -= matrices[a + k * n + later] * sides[b + later * columns + column]
            sides[b + k * columns + column] = rest / matrices[a + k * n + k]
