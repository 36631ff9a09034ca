cimport cython
from ...comms.geometry.views cimport View

@cython.locals(number=Py_ssize_t, view=View, entries=list)
cdef list _addresses(scratch, list buffers, list slots, list firsts, views)
