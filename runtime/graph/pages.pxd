cimport cython
from ...comms.geometry.views cimport View
from . cimport record, turns
from .bases cimport Base

cdef long _PAGE

@cython.locals(found=tuple)
cdef dict _held(Base base)
@cython.locals(pages=dict)
cpdef read(Base base, long offset)
@cython.locals(pages=dict)
cpdef store(Base base, View view, value)
