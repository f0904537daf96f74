// What the scheduler and the race checker know about each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "interface.h"

namespace emulator {

constexpr unsigned kMostThreads = 1024;

struct Span {
  char* start;
  size_t size;
  bool holds(const volatile void* address) const {
    return uintptr_t(address) - uintptr_t(start) < size;
  }
};

// Mirrored by `Launch` in kernels.py.
struct Launch {
  void (*entry)(void**);
  void** arguments;
  dim3 grid_size, block_size;
  Span static_shared, dynamic_shared;
  const Span* forbidden;  // The bytes between each allocation's end and its guard page.
  size_t n_forbidden;
  uint64_t seed;
  bool check_races;
};

extern Span stacks;
extern unsigned running_thread;

namespace races {
void begin_launch(const Launch& launch);
void end_launch();
void begin_block();
void pass_barrier();
void pass_warp_barrier(unsigned first_thread, unsigned lanes);
}  // namespace races

}  // namespace emulator
