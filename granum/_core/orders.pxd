from ..comms.geometry.views cimport View
from ..runtime.graph.bases cimport Base
from . cimport handle

cpdef View turned(View view, order)
cpdef turned_layout(layout, shape, order)
cpdef turned_back(Base base, order)
