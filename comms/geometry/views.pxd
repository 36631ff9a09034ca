cimport cython

@cython.final
@cython.no_gc
cdef class View:
    cdef readonly tuple base_shape, shape, axes, offsets, shifts, key, strides, form
    cdef readonly object offset, size
    cdef readonly Py_hash_t code
    cdef readonly bint rolled, tangled, whole
    cdef View _points
    cpdef View points(self)

cdef dict _views
@cython.locals(view=View, own=Py_ssize_t)
cpdef View make_view(base_shape, shape, axes, offsets, shifts=*)
@cython.locals(own=Py_ssize_t)
cpdef View select(View view, index)
