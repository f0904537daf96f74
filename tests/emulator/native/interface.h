// What a compiled kernel and the emulator's runtime know about each other.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace emulator {

struct Position {
  dim3 thread, block, block_size, grid_size;
  unsigned lane;
  void* dynamic_shared;
};
extern Position position;

enum class Collective { sync, shuffle, ballot, match, add, min, max, bit_and, bit_or };

// Returns how many of the block's threads gave a true predicate.
int barrier(int predicate, int line);
long long collective(Collective kind, unsigned mask, long long value, unsigned source_lane);
void note_fence();
void note_atomic(const volatile void* address, unsigned size);
[[noreturn]] void fault(const char* format, ...);

}  // namespace emulator
