"""Linear systems so small that one work item solves each."""

from .. import language


@language.workunit
def eliminate(item, matrices, sides, singular, n, columns):
    """Gaussian elimination with partial pivoting. It destroys the matrices, and leaves the solutions in `sides`."""
    a = item * n * n
    b = item * n * columns
    for k in range(n):
        best = k
        for row in range(k + 1, n):
            if abs(matrices[a + row * n + k]) > abs(matrices[a + best * n + k]):
                best = row
        for column in range(k, n):
            held = matrices[a + best * n + column]
            matrices[a + best * n + column] = matrices[a + k * n + column]
            matrices[a + k * n + column] = held
        for column in range(columns):
            held = sides[b + best * columns + column]
            sides[b + best * columns + column] = sides[b + k * columns + column]
            sides[b + k * columns + column] = held
        if matrices[a + k * n + k] == 0:
            singular[0] = 1
        for row in range(k + 1, n):
            factor = matrices[a + row * n + k] / matrices[a + k * n + k]
            for column in range(k + 1, n):
                matrices[a + row * n + column] -= factor * matrices[a + k * n + column]
            for column in range(columns):
                sides[b + row * columns + column] -= factor * sides[b + k * columns + column]
    for k in range(n - 1, -1, -1):
        for column in range(columns):
            rest = sides[b + k * columns + column]
            for later in range(k + 1, n):
                rest -= matrices[a + k * n + later] * sides[b + later * columns + column]
            sides[b + k * columns + column] = rest / matrices[a + k * n + k]
