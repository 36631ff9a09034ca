cpdef long checksum(value, long earlier=*) except? -1
