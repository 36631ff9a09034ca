cpdef object retyped(kind, number)
cpdef object blank(kind)
cpdef object blank_below(kind, compiled)
cpdef Py_ssize_t size(array) noexcept
cpdef Py_ssize_t distance(array, origin) noexcept
cpdef bint is_fresh(array) noexcept
cpdef void allow_writes(array, bint allowed) noexcept
cpdef bint same_shape(first, second) noexcept
cpdef hide_items(kind)
cpdef untrack(kind)
cpdef bint is_element(array, index) noexcept
cpdef object element(array, index)
cpdef bint set_element(array, index, value) noexcept
cpdef quicken(by_number, truths, operate)
