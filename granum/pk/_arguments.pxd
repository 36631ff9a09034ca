cimport cython

@cython.locals(forms=list, words=list)
cpdef tuple describe(dict values, guests)

cpdef take_objects(dict values)
