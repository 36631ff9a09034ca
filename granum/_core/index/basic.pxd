cimport cython
from ...comms.geometry.views cimport View, mix, select

cdef long _MOST_RECENT
cdef list _recent

@cython.final
cdef class _Selection:
    cdef View source, view
    cdef tuple items

@cython.locals(code=long, span=slice, known=_Selection)
cpdef View selected(View source, tuple items)
@cython.locals(place=Py_ssize_t, span=slice, other_span=slice)
cdef bint _are_same(tuple items, tuple others) except -1
@cython.locals(span=slice)
cdef bint _is_plain(item) except -1
cdef bint _is_plain_bound(bound) except -1
@cython.locals(items=tuple)
cpdef tuple items_of(index)
cdef tuple _converted(tuple items)
