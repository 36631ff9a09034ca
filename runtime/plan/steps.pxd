cimport cython

@cython.locals(place=Py_ssize_t)
cdef list _picked(list items, list places)
@cython.locals(number=Py_ssize_t)
cdef bint _are(list items, list places, expected) except -1
