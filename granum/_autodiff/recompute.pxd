cimport cython
from ..runtime.graph cimport record
from ..runtime.graph.bases cimport Base
from .entries cimport Entry, Read, Value

cdef object CALL, DEFINE, REDUCE, WRITE

cpdef constant(operand)
cdef list _operands(Entry entry, base_of)
cpdef Base define(Entry entry, base_of)
cdef list _again(Entry entry, base_of)
