cimport cython

@cython.final
cdef class View:
    cdef readonly tuple base_shape, shape, axes, offsets, shifts, key, strides, form
    cdef readonly object offset, size
    cdef readonly Py_hash_t code
    cdef readonly bint rolled, tangled, whole
    cdef View _points
    cpdef View points(self)

cdef dict _views
@cython.locals(view=View)
cpdef View make_view(base_shape, shape, axes, offsets, shifts=*)
cpdef View select(View view, index)
