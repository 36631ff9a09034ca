cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from .bases cimport Base
from .window cimport Window

cdef Limits limits
cdef Window window
cdef long BUSY, _algorithms
cdef bint _publishing
cdef object checksum, history, REPLICATED, Layout, CALL, DEFINE, REDUCE, UPDATE, WRITE

@cython.locals(head=Base, base=Base, read=View, spreads=bint, writes=bint, known=bint, values=long, wholes=list)
cpdef bint enter(kind, Base target, View view, operands, detail) except -1
cdef bint _may_publish(kind, Base target, operands, detail) except -1
cpdef bint take_publishing() except -1
cpdef confirm()
cpdef bint is_whole(Base base) except -1
cdef bint _is_large(shape) except -1
cdef bint _is_known(Base head) except -1
cdef bint _is_pending(Base head) except -1
@cython.locals(head=Base)
cdef long _values_of(Base base, View view, long earlier) except? -1
cdef _learn(Base head)
cdef _overwritten(Base head)
cdef _add(long values)
