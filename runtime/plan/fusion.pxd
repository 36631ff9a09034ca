cimport cython
from .facts cimport Facts

@cython.final
cdef class _Touch:
    cdef readonly long slot, view
    cdef readonly bint writes, small

@cython.locals(touches=list)
cdef list _touches(op)
cdef long _gap(_Touch first, _Touch second, Facts facts) except -2

@cython.final
cdef class _Hazards:
    cdef list _families
    cdef Facts _facts
    cdef object _all, _writes
    @cython.locals(touch=_Touch, other=_Touch, others=dict, its_level=long, gap=long)
    cdef long lowest_level(self, touches, long level) except? -1
    @cython.locals(touch=_Touch, known=dict)
    cdef add(self, list touches, level)

@cython.final
cdef class _Levels:
    cdef object _ops, _slots
    cdef Facts _facts
    cdef list _touches
    cdef readonly list levels
    @cython.locals(earlier=_Hazards, levels=list, defined_at=dict, claims=dict, floor=long, top=long, level=long)
    cdef _place_early(self)
    cdef _claim(self, op, bint beside_definition)
    @cython.locals(later=_Hazards, levels=list, used=set, touches=list, touch=_Touch, number=long)
    cdef _delay(self)

cdef _leader(dict leaders, slot)
