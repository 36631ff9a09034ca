cimport cython
from ...comms.geometry.views cimport View
from .bases cimport Base
from .trie cimport Node
from .window cimport Window

cdef Window window
cdef long ORIGIN_OPERATIONS

@cython.final
cdef class Origin:
    cdef readonly object base, operator
    cdef readonly long version
    cdef readonly View view
    cdef readonly list operands

cpdef Origin origin_of(Base base, View view)
@cython.locals(found=dict, node=Node, wanted=set, written=set, target=Base, view=View, touched=list, source=Base)
cdef dict _definitions_behind(Base base, long size)
@cython.locals(origin=Origin, given=list)
cdef Origin _traced(Base base, View view, dict definitions, dict known)
cpdef bint are_equal(first, second) except -1
