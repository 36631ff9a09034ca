from ..graph.bases cimport Base, allocate
from ..graph.record cimport laid_out
from .scratch cimport Room, advanced, in_a_row, words_of

cdef _marked(Base truths)
