# cython: cdivision=True
"""What the quickest paths ask of the C structures of Python and NumPy."""

cimport numpy
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, PyObject, PyTypeObject
from libc.math cimport isnormal
from libc.string cimport memcmp, memcpy

cdef extern from *:
    """
    #define granum_value(type, number) (*(type*)((PyObject*)(number) + 1))
    #define granum_blank(kind, maker, nothing) ((PyTypeObject*)(maker))->tp_new((PyTypeObject*)(kind), nothing, NULL)
    #define granum_new(kind) PyObject_Init(PyObject_Malloc(((PyTypeObject*)(kind))->tp_basicsize), (PyTypeObject*)(kind))
    #define granum_real(number) granum_value(double, number)
    #define granum_integer(number) granum_value(long, number)
    #define granum_bytes(number) (&granum_value(char, number))
    #define granum_slot(kind, name, function) (((PyTypeObject*)(kind))->name = (void*)(function))
    #define granum_hide_items(kind) granum_slot(kind, tp_as_sequence->sq_item, NULL)
    #define granum_set_truth(kind, truth) granum_slot(kind, tp_as_number->nb_bool, truth)
    #define granum_set_arithmetic(kind, add, subtract, multiply, divide, compare) ( \
        granum_slot(kind, tp_as_number->nb_add, add), granum_slot(kind, tp_as_number->nb_subtract, subtract), \
        granum_slot(kind, tp_as_number->nb_multiply, multiply), granum_slot(kind, tp_as_number->nb_true_divide, divide), \
        granum_slot(kind, tp_richcompare, compare))
    static void granum_free(PyObject* number) {
      PyTypeObject* kind = Py_TYPE(number);
      PyObject_Free(number);
      Py_DECREF(kind);
    }
    static void granum_untrack(PyObject* kind) {
      PyTypeObject* type = (PyTypeObject*)kind;
      type->tp_flags &= ~Py_TPFLAGS_HAVE_GC;
      type->tp_free = PyObject_Free;
      type->tp_dealloc = granum_free;
    }
    """
    object granum_blank(kind, maker, nothing)
    object granum_new(kind)
    double granum_real(number)
    long granum_integer(number)
    char* granum_bytes(number)
    void granum_hide_items(kind)
    void granum_set_truth(kind, void* truth)
    void granum_set_arithmetic(kind, void* add, void* subtract, void* multiply, void* divide, void* compare)
    void granum_untrack(kind)
    bint __builtin_add_overflow(long, long, long*)
    bint __builtin_sub_overflow(long, long, long*)
    bint __builtin_mul_overflow(long, long, long*)

numpy.import_array()

cdef enum Kind:
    OTHER, INTEGER, REAL

cdef list classes = [None] * 32  # our scalar class for each type number
cdef object Real, Integer, Truth, true, false, in_general


cpdef object retyped(kind, number):
    """A NumPy scalar as an instance of a subclass of its type, or the other way round."""
    copy = granum_new(kind)
    cdef Py_ssize_t room = min((<PyTypeObject*>kind).tp_basicsize, (<PyObject*>number).ob_type.tp_basicsize)
    memcpy(granum_bytes(copy), granum_bytes(number), room - sizeof(PyObject))
    return copy


cpdef object blank(kind):
    return granum_blank(kind, kind, ())


cpdef object blank_below(kind, compiled):
    """An instance of a subclass of a compiled class, made without any `__new__` that is written in Python."""
    return granum_blank(kind, compiled, ())


cpdef Py_ssize_t size(array) noexcept:
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(numpy.PyArray_NDIM(<numpy.ndarray>array)):
        count *= numpy.PyArray_DIM(<numpy.ndarray>array, axis)
    return count


cpdef Py_ssize_t distance(array, origin) noexcept:
    return numpy.PyArray_BYTES(<numpy.ndarray>array) - numpy.PyArray_BYTES(<numpy.ndarray>origin)


cpdef bint is_fresh(array) noexcept:
    return numpy.PyArray_CHKFLAGS(<numpy.ndarray>array, numpy.NPY_ARRAY_OWNDATA | numpy.NPY_ARRAY_CARRAY)


cpdef void allow_writes(array, bint allowed) noexcept:
    if allowed:
        numpy.PyArray_ENABLEFLAGS(<numpy.ndarray>array, numpy.NPY_ARRAY_WRITEABLE)
    else:
        numpy.PyArray_CLEARFLAGS(<numpy.ndarray>array, numpy.NPY_ARRAY_WRITEABLE)


cpdef bint same_shape(first, second) noexcept:
    cdef int axes = numpy.PyArray_NDIM(<numpy.ndarray>first)
    return axes == numpy.PyArray_NDIM(<numpy.ndarray>second) and not memcmp(
        numpy.PyArray_DIMS(<numpy.ndarray>first), numpy.PyArray_DIMS(<numpy.ndarray>second), axes * sizeof(long)
    )


cpdef hide_items(kind):
    """Keep a class with `__getitem__` from looking iterable."""
    granum_hide_items(kind)


cpdef untrack(kind):
    """Spare the garbage collector a class that has no instances yet, and whose instances refer to nothing."""
    granum_untrack(kind)


cdef inline Kind read(number, long* whole, double* real) noexcept:
    cdef int overflow = 0
    if type(number) is Real or type(number) is float:
        real[0] = granum_real(number)
        return REAL
    if type(number) is Integer:
        whole[0] = granum_integer(number)
    elif type(number) is int:
        whole[0] = PyLong_AsLongAndOverflow(number, &overflow)
    elif type(number) is Truth:
        whole[0] = number is true
    else:
        return OTHER
    real[0] = whole[0]
    return OTHER if overflow else INTEGER


cdef char* locate(numpy.ndarray array, index) noexcept:
    """NULL unless the index is one integer within range for each axis."""
    cdef bint several = type(index) is tuple
    cdef char* place = numpy.PyArray_BYTES(array)
    cdef long position = 0, extent
    cdef double unused
    cdef int axis
    if numpy.PyArray_NDIM(array) != (len(<tuple>index) if several else 1):
        return NULL
    for axis in range(numpy.PyArray_NDIM(array)):
        item = (<tuple>index)[axis] if several else index
        extent = numpy.PyArray_DIM(array, axis)
        if type(item) is Truth or read(item, &position, &unused) != INTEGER or not -extent <= position < extent:
            return NULL
        place += (position + extent if position < 0 else position) * numpy.PyArray_STRIDE(array, axis)
    return place


cpdef bint is_element(array, index) noexcept:
    return locate(<numpy.ndarray>array, index) != NULL


cpdef object element(array, index):
    """`array[index]` as one of our scalars, or None to leave it to NumPy."""
    cdef char* place = locate(<numpy.ndarray>array, index)
    if place == NULL:
        return None
    kind = classes[numpy.PyArray_TYPE(<numpy.ndarray>array)]
    if kind is Truth:
        return true if place[0] else false
    number = granum_new(kind)
    memcpy(granum_bytes(number), place, numpy.PyArray_ITEMSIZE(<numpy.ndarray>array))
    return number


cpdef bint set_element(array, index, value) noexcept:
    cdef long whole = 0
    cdef double real = 0
    cdef Kind kind = read(value, &whole, &real)
    cdef int target = numpy.PyArray_TYPE(<numpy.ndarray>array)
    if not (target == numpy.NPY_DOUBLE and kind != OTHER or target == numpy.NPY_LONG and kind == INTEGER):
        return False
    cdef char* place = locate(<numpy.ndarray>array, index)
    if place != NULL:
        memcpy(place, <void*>&real if target == numpy.NPY_DOUBLE else <void*>&whole, 8)
    return place != NULL


cdef inline object arithmetic(char symbol, left, right):
    """None wherever NumPy might warn, or the operands are of other kinds."""
    cdef long i = 0, j = 0, whole = 0
    cdef double x = 0, y = 0, real
    cdef Kind first = read(left, &i, &x), second = read(right, &j, &y)
    if first == OTHER or second == OTHER:
        return None
    if first == second == INTEGER and symbol != b"/":
        if (
            __builtin_add_overflow(i, j, &whole) if symbol == b"+"
            else __builtin_sub_overflow(i, j, &whole) if symbol == b"-"
            else __builtin_mul_overflow(i, j, &whole)
        ):
            return None
        number = granum_new(Integer)
        memcpy(granum_bytes(number), &whole, 8)
        return number
    real = x + y if symbol == b"+" else x - y if symbol == b"-" else x * y if symbol == b"*" else x / y
    if not (isnormal(real) or real == 0 and (x == 0 or y == 0 or symbol == b"+" or symbol == b"-")):
        return None
    number = granum_new(Real)
    memcpy(granum_bytes(number), &real, 8)
    return number


cdef object add(left, right):
    found = arithmetic(b"+", left, right)
    return in_general("add", left, right) if found is None else found


cdef object subtract(left, right):
    found = arithmetic(b"-", left, right)
    return in_general("sub", left, right) if found is None else found


cdef object multiply(left, right):
    found = arithmetic(b"*", left, right)
    return in_general("mul", left, right) if found is None else found


cdef object divide(left, right):
    found = arithmetic(b"/", left, right)
    return in_general("truediv", left, right) if found is None else found


cdef object compare(left, right, int how):
    cdef long i = 0, j = 0
    cdef double x = 0, y = 0
    cdef Kind first = read(left, &i, &x), second = read(right, &j, &y)
    if first == OTHER or second == OTHER:
        return in_general(("lt", "le", "eq", "ne", "gt", "ge")[how], left, right)
    if first == second == INTEGER:
        x, y = (i > j) - (i < j), 0
    cdef bint holds = (
        x < y if how == Py_LT else x <= y if how == Py_LE else x > y if how == Py_GT else x >= y if how == Py_GE
        else x == y if how == Py_EQ else x != y
    )
    return true if holds else false


cdef int is_true(truth) noexcept:
    return truth is true


cpdef quicken(by_number, truths, operate):
    """Do the commonest arithmetic of our float64 and int64 in C. What NumPy might warn of goes to `operate`."""
    global Real, Integer, Truth, true, false, in_general
    for number, kind in by_number.items():
        classes[number] = kind
    Real, Integer, Truth = classes[numpy.NPY_DOUBLE], classes[numpy.NPY_LONG], classes[numpy.NPY_BOOL]
    (false, true), in_general = truths, operate
    granum_set_truth(Truth, <void*>is_true)
    for kind in (Real, Integer):
        granum_set_arithmetic(kind, <void*>add, <void*>subtract, <void*>multiply, <void*>divide, <void*>compare)
