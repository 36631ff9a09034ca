"""The functions of native.py, on the C structures of Python and NumPy."""

cimport numpy
from cpython.object cimport PyObject, PyTypeObject
from libc.string cimport memcmp

cdef extern from *:
    """
    static PyObject* granum_retyped(PyTypeObject* kind, PyObject* number) {
      PyObject* copy = kind->tp_alloc(kind, 0);
      if (copy) memcpy(copy + 1, number + 1, Py_MIN(kind->tp_basicsize, Py_TYPE(number)->tp_basicsize) - sizeof(PyObject));
      return copy;
    }
    #define granum_blank(kind, nothing) (kind)->tp_new(kind, nothing, NULL)
    #define granum_hide_items(kind) ((kind)->tp_as_sequence->sq_item = NULL)
    """
    object granum_retyped(PyTypeObject* kind, object number)
    object granum_blank(PyTypeObject* kind, object nothing)
    void granum_hide_items(PyTypeObject* kind)

numpy.import_array()


cpdef object retyped(kind, number):
    return granum_retyped(<PyTypeObject*>kind, number)


cpdef object blank(kind):
    return granum_blank(<PyTypeObject*>kind, ())


cpdef Py_ssize_t size(array):
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(numpy.PyArray_NDIM(<numpy.ndarray>array)):
        count *= numpy.PyArray_DIM(<numpy.ndarray>array, axis)
    return count


cpdef Py_ssize_t distance(array, origin):
    return numpy.PyArray_BYTES(<numpy.ndarray>array) - numpy.PyArray_BYTES(<numpy.ndarray>origin)


cpdef bint is_fresh(array):
    return numpy.PyArray_CHKFLAGS(<numpy.ndarray>array, numpy.NPY_ARRAY_OWNDATA | numpy.NPY_ARRAY_CARRAY)


cpdef bint same_shape(first, second):
    cdef int axes = numpy.PyArray_NDIM(<numpy.ndarray>first)
    return axes == numpy.PyArray_NDIM(<numpy.ndarray>second) and not memcmp(
        numpy.PyArray_DIMS(<numpy.ndarray>first), numpy.PyArray_DIMS(<numpy.ndarray>second), axes * sizeof(numpy.npy_intp)
    )


cpdef hide_items(kind):
    granum_hide_items(<PyTypeObject*>kind)
