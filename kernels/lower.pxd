cimport cython

@cython.final
cdef class Resizable:
    cdef object _body, _loops, _emitter, _serial, _backend, _launch, _outline
    cdef list _runs, _stride_places
    cdef dict _places
    cdef bint _partial, _short
    @cython.locals(places=dict, extents=list, run=list, arguments=dict, axis=Py_ssize_t)
    cpdef resized(self, tuple shape, list strides)
