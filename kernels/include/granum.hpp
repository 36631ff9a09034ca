// Everything a generated module needs. On OpenMP this header is precompiled.
#ifndef GRANUM_HPP
#define GRANUM_HPP
#ifdef __CUDACC__
#include "launch_cuda.hpp"
#else
// Leaves out the special functions of <cmath>, whose templates GCC would instantiate anew for each module.
#define _GLIBCXX_BITS_SPECFUN_H
#include "launch_openmp.hpp"
#endif

#include "arithmetic.hpp"
#include "complex.hpp"
#include "powers_and_angles.hpp"
#include "vector_math.hpp"
#endif
