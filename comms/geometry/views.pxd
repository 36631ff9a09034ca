cimport cython

cdef long _LARGEST, _CODE_MASK
cdef list _ZEROS, _FORWARD
cdef object _LOWEST_BOUND, _HIGHEST_BOUND

@cython.final
cdef class View:
    cdef readonly tuple base_shape, shape, axes, offsets, shifts, strides
    cdef readonly long offset, size, form, code
    cdef readonly bint rolled, tangled, whole
    cdef View _points, _stretched, _everywhere
    @cython.locals(
        offset=long, code=long, axis=long, extent=long, index=long, size=long, form=long, own=long, shift=long,
        step=long, stride=long, earlier=long, strides=list,
    )
    cdef _measure(self)
    cpdef bint equals(self, View other) except -1
    cpdef bint moves_to(self, View other) except -1
    cpdef View points(self)
    cpdef View everywhere(self)
    @cython.locals(least=long, greatest=long, spacing=long, own=long, extent=long, walked=long, step=long)
    cpdef tuple footprint(self, long axis)

@cython.locals(number=Py_ssize_t, view=View, other=View)
cpdef bint are_alike(tuple views, tuple earlier, bint freely) except -1
cpdef long mix(long code, long number) noexcept
@cython.locals(count=long, axis=long, extent=long)
cdef long _count_from(tuple shape, long first) except? -1
@cython.locals(own=Py_ssize_t)
cpdef View make_view(base_shape, shape, axes, offsets, shifts=*)
@cython.locals(
    items=tuple, shape=list, axes=list, offsets=list, own=long, skipped=long, extent=long, walked=tuple, axis=long,
    step=long, span=slice, stride=long, first=long, last=long, start=long, stop=long, length=long, rest=long,
)
cpdef View select(View view, index)
@cython.locals(known=View)
cpdef View broadcast(View view, tuple shape)
@cython.locals(indexed=long, gaps=long, ndim=long)
cdef long _unindexed(View view, tuple items) except -1
cdef long _bounded(number) except? -1
@cython.locals(position=long)
cdef long _position(bound, long extent, long stride) except? -2
@cython.locals(axis=long, low=long, high=long, step=long, other_low=long, other_high=long, other_step=long)
cpdef bint may_overlap(View first, View second) except -1
