cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph cimport record
from ..runtime.graph.bases cimport Base

cdef class Algebra:
    cpdef operate(self, name, tuple inputs)

cdef class Points(Algebra):
    cdef readonly Base base
    cdef readonly View view
    @cython.locals(points=Points)
    cpdef operate(self, name, tuple inputs)
    cpdef Points copy(self, dtype=*)
    cpdef Points cast(self, dtype)

cpdef Points defined(operator, View points, operands)
