from ..comms.geometry.views cimport View
from ..runtime.graph cimport pages, record, turns
from ..runtime.graph.bases cimport Base
from . cimport numbers

cdef dict _fetches

cdef _site()
cpdef read(Base base, View view)
cpdef bint store(Base base, View view, value) except -1
