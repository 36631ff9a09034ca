cimport cython

cdef long _VIEW_MASK

cpdef long read_code(long slot, long view) noexcept
cpdef long constant_code(long position, long count) noexcept

@cython.final
cdef class Node:
    cdef public Node parent
    cdef public object kind, operator, detail
    cdef public list operands
    cdef public long length, target, points
    cdef public bint small
    cdef dict children, _schedules
    cdef tuple _latest
    cdef object _op
    cdef Node _last
    cdef long _cut
    @cython.locals(child=Node)
    cpdef Node after(self, kind, operator, long target, long points, list operands, detail, bint small)
    cpdef op(self)
    @cython.locals(node=Node)
    cpdef list path(self, long start)
    cpdef long target_slot(self) noexcept
    cpdef list slots(self)
    @cython.locals(code=long)
    cpdef list operands_among(self, list bases, list views, list constants)
    @cython.locals(node=Node)
    cpdef Node front(self)
    cpdef schedule(self, slots, live, spared, views)

cpdef _forget_child(Node node, key)
cpdef _forget_schedules(Node node, key)
