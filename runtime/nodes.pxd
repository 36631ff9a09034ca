cdef list _reads_among(tuple operands)
