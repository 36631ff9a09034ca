cimport cython

@cython.final
cdef class Node:
    cdef public Node parent
    cdef public object key
    cdef public long length
    cdef dict children, _schedules
    cdef object _op
    cdef Node _last
    cdef long _cut
    @cython.locals(child=Node)
    cpdef Node after(self, key)
    cpdef op(self)
    cpdef schedule(self, slots, live, spared, views)

@cython.final
cdef class Trie:
    cdef public Node root
    cdef public long nodes, schedules
    cpdef Node start(self)
