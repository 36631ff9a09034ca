cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph.bases cimport Base
from .entries cimport Entry, Read, Value

cdef object CALL, DEFINE, REDUCE, UPDATE, WRITE, get_ident
cdef long _STATEMENT, _LONG_LIVED

cdef bint _is_sliver(View view) except -1
@cython.locals(place=long, read=Read)
cdef tuple _wanted(Entry entry)
cdef _needed_places(Entry entry)

@cython.final
cdef class Tape:
    cdef public list entries
    cdef public object keeper
    cdef public bint selects
    cdef dict _present, _derived_from
    cdef object _scalars, _thread
    cdef long _pauses, _memories
    cdef bint _is_aside, _is_blind
    @cython.locals(value=Value)
    cpdef bint follows(self, Base base) except -1
    cdef Value _known(self, Base base)
    cdef Value _born(self, Base base, long position, bint active, long memory=*)
    cdef Value _value_of(self, Base base)
    @cython.locals(value=Value, position=long, last=long)
    cpdef Read read(self, Base base, View view, bint anywhere=*)
    @cython.locals(previous=Value, entry=Entry, value=Value)
    cdef _write(self, kind, operator, Base target, View view, operands)
    @cython.locals(entry=Entry, base=Base, place=long)
    cpdef Entry enter(self, kind, operator, results, View view, operands, detail)
    @cython.locals(entry=Entry, read=Read, base=Base, active=bint, place=long)
    cdef Entry _prepared(self, kind, operator, View view, operands, detail, results, Value previous)
    cdef _rule_for(self, Entry entry)
    @cython.locals(read=Read, value=Value)
    cdef _need_operand(self, Entry entry, long place, Base base)
    cdef _need(self, Value value, Base base)
    @cython.locals(entry=Entry, operand=Value)
    cdef _sources(self, Value value)
