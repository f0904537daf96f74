// The CUDA C++ that kernels may use, for g++. Like NVRTC, it offers no standard header.
#pragma once

#include "interface.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : emulator::fault("false assumption"))

// All fibers run on one thread, and thread-local storage is a segment that can be found and
// poisoned without touching __device__ variables.
#define __shared__ static thread_local

#define threadIdx (emulator::position.thread)
#define blockIdx (emulator::position.block)
#define blockDim (emulator::position.block_size)
#define gridDim (emulator::position.grid_size)
constexpr int warpSize = 32;

using size_t = decltype(sizeof 0);

#define VECTORS(name, T)                                                        \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char) VECTORS(uchar, unsigned char)
VECTORS(short, short) VECTORS(ushort, unsigned short)
VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)
#undef VECTORS

// Loads, stores and atomics are inlined so that the race checker can name the caller's line.
#define INLINED inline __attribute__((always_inline))
#define LOAD(name) template <class T> INLINED T name(const T* from) { return *from; }
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) LOAD(__ldcv) LOAD(__ldlu)
#undef LOAD
#define STORE(name) template <class T> INLINED void name(T* to, T value) { *to = value; }
STORE(__stcg) STORE(__stcs) STORE(__stwb) STORE(__stwt)
#undef STORE

namespace emulator {

#ifdef __SANITIZE_THREAD__
constexpr bool kCheckRaces = true;
#else
constexpr bool kCheckRaces = false;
#endif

template <class T>
__attribute__((no_sanitize_thread)) inline T peek(const T* address) { return *address; }
template <class T>
__attribute__((no_sanitize_thread)) inline void poke(T* address, T value) { *address = value; }

template <class T>
inline T exchange(Collective kind, unsigned mask, T value, unsigned source_lane = 0) {
  static_assert(sizeof(T) <= 8);
  long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = collective(kind, mask, bits, source_lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace emulator

// Only the overloads that CUDA has. Nothing yields between the load and the store.
#define ATOMIC(name, T, updated, ...)                                     \
  INLINED T name(T* address, __VA_ARGS__ __VA_OPT__(, ) T value) {        \
    if (emulator::kCheckRaces) emulator::note_atomic(address, sizeof(T)); \
    T old = emulator::peek(address);                                      \
    emulator::poke<T>(address, updated);                                  \
    return old;                                                           \
  }
#define ORDER_ATOMICS(T)                           \
  ATOMIC(atomicMin, T, value < old ? value : old) \
  ATOMIC(atomicMax, T, value > old ? value : old)
#define INTEGER_ATOMICS(T)                                           \
  ORDER_ATOMICS(T)                                                   \
  ATOMIC(atomicAdd, T, 0ull + old + value)                           \
  ATOMIC(atomicExch, T, value)                                       \
  ATOMIC(atomicAnd, T, old & value)                                  \
  ATOMIC(atomicOr, T, old | value)                                   \
  ATOMIC(atomicXor, T, old ^ value)                                  \
  ATOMIC(atomicCAS, T, old == expected ? value : old, T expected)
INTEGER_ATOMICS(int) INTEGER_ATOMICS(unsigned) INTEGER_ATOMICS(unsigned long long)
ORDER_ATOMICS(long long)
ATOMIC(atomicSub, int, 0u + old - value) ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
ATOMIC(atomicAdd, float, old + value) ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicExch, float, value)
#undef INTEGER_ATOMICS
#undef ORDER_ATOMICS
#undef ATOMIC
#undef INLINED

inline void __threadfence() { if (emulator::kCheckRaces) emulator::note_fence(); }
inline void __threadfence_block() {}
[[noreturn]] inline void __trap() { emulator::fault("trap"); }

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(0, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::barrier(vote, line);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulator::barrier(vote, line) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return emulator::barrier(!vote, line) == 0;
}

inline void __syncwarp(unsigned mask = ~0u) {
  emulator::collective(emulator::Collective::sync, mask, 0, 0);
}
// Lanes may diverge at any time, so each is allowed to find itself alone.
inline unsigned __activemask() { return 1u << emulator::position.lane; }
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::collective(emulator::Collective::ballot, mask, vote, 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class T>
inline unsigned __match_any_sync(unsigned mask, T value) {
  long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return emulator::collective(emulator::Collective::match, mask, bits, 0);
}

#define SHUFFLE(name, source)                                                            \
  template <class T>                                                                     \
  inline auto name(unsigned mask, T value, unsigned by, unsigned width = 32) {           \
    unsigned lane = emulator::position.lane, first = lane / width * width;               \
    return emulator::exchange(emulator::Collective::shuffle, mask, +value, source);      \
  }
SHUFFLE(__shfl_sync, first + by % width)
SHUFFLE(__shfl_up_sync, lane >= first + by ? lane - by : lane)
SHUFFLE(__shfl_down_sync, lane + by < first + width ? lane + by : lane)
SHUFFLE(__shfl_xor_sync, (lane ^ by) < first + width ? lane ^ by : lane)
#undef SHUFFLE

#define REDUCE(name, kind, T)                                                 \
  inline T __reduce_##name##_sync(unsigned mask, T value) {                   \
    return emulator::collective(emulator::Collective::kind, mask, value, 0);  \
  }
REDUCE(add, add, int) REDUCE(min, min, int) REDUCE(max, max, int)
REDUCE(add, add, unsigned) REDUCE(min, min, unsigned) REDUCE(max, max, unsigned)
REDUCE(and, bit_and, unsigned) REDUCE(or, bit_or, unsigned)
#undef REDUCE

#include "arithmetic.h"
#include "entry.h"
