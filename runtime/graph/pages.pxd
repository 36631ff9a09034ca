cimport cython
from .bases cimport Base

@cython.locals(found=tuple)
cpdef dict held(Base base)
@cython.locals(pages=dict)
cpdef look_up(Base base, long offset)
cpdef keep(Base base, dict pages, long offset, value)
