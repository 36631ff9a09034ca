cimport cython
from ..handle cimport Handle

cpdef bint same(now, then) except -1
cdef bint _is_still(now, then) except -1
cpdef list contents(container)

@cython.final
cdef class Guards:
    cdef object _on_loss
    cdef list _values, _containers, _host_arrays, _arrays
    @cython.locals(array=Handle, items=list, earlier=list, place=Py_ssize_t)
    cpdef bint hold(self) except -1
