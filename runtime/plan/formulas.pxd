cimport cython

@cython.locals(position=long)
cdef _renamed(operand, dtype, dict slots, dict views, list constants)
