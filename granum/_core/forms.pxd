cpdef dtype_of_values(stored)
cdef bint _are_integers(numbers) except -1
