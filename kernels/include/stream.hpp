// An instance of the Kokkos execution space.
#pragma once
#include <Kokkos_Core.hpp>
#include <exception>

#include "arguments.hpp"

namespace granum {

#ifdef __CUDACC__
using Space = Kokkos::Cuda;
#else
using Space = Kokkos::OpenMP;
#endif

struct Meeting;
struct Node;

struct Stream {
  Space space;
  void* result;  // room for the raw value of a reduction
  Meeting* meeting = nullptr;
  Node* renewing = nullptr;  // if set, a launch only gives this node of a graph its arguments
};

// That needs the type in which Kokkos hands a functor to the device, which is no part of its interface.
#if defined(__CUDACC__) && KOKKOS_VERSION == 30401
#define GRANUM_HAS_GRAPHS
void renew(Node& node, void* closure, int64_t threads);
#endif

// Keeps the message of an exception for Python to read.
const char* failure(const std::exception& error);

}  // namespace granum
