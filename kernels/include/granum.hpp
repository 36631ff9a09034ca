// Everything a generated module needs. On OpenMP this header is precompiled.
#ifndef GRANUM_HPP
#define GRANUM_HPP
#ifdef __CUDACC__
#include "launch_cuda.hpp"
#else
#include "complex.hpp"  // nvcc has no precompiled headers, so there only the modules that need this include it
#include "launch_openmp.hpp"
#endif

#include "arithmetic.hpp"
#include "powers_and_angles.hpp"
#include "vector_math.hpp"
#endif
