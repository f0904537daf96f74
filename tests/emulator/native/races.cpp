// Finds data races, through the hooks that -fsanitize=thread puts before every load and store.
//
// Two threads' accesses to a byte, one of them a write, must both be atomic or be ordered: by a
// barrier within a block, or across blocks by a fence followed by atomics on one address.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace emulator {
namespace {

// Advances at each barrier and fence. An access happened before an event if its time is smaller.
using Time = uint32_t;

enum Kind { kRead, kAtomic, kWrite };
const char* const kKindNames[] = {"read", "atomic", "write"};

struct Access {
  Time time;  // 0 for none.
  uint32_t block : 22, thread : 10;
  uint32_t code;  // The low bits of the instruction's address.
};

// Of the many reads or atomics that may be unordered, the latest and one earlier are kept.
struct History {
  Access write, latest[2], earlier[2];
};

struct Acquisition {
  uintptr_t address;
  unsigned size, thread;
  Time time;
};

constexpr uintptr_t kPageSize = 256;

const Launch* launch;
std::unordered_map<uintptr_t, std::unique_ptr<History[]>> shadow;
Time now, barrier_time;
unsigned block, n_threads;
Time seen_in_warp[kMostThreads][32];

// A fence covers its own thread's accesses, and all that came before the barrier that it follows.
struct Fence {
  Time own, whole_block;
};
Fence fences[kMostThreads], fences_before_barrier[kMostThreads];
bool block_has_fence;

// By an atomic's address and block: the time up to which each thread's accesses are published.
std::unordered_map<uintptr_t, std::unordered_map<unsigned, std::vector<Time>>> published;
std::vector<Acquisition> acquisitions;

bool ordered(const Access& past, Kind past_kind, uintptr_t address) {
  if (!past.time) return true;
  if (past.block == block)
    return past.thread == running_thread || past.time < barrier_time ||
           (past.thread / 32 == running_thread / 32 &&
            past.time < seen_in_warp[running_thread][past.thread % 32]);
  void* pointer = reinterpret_cast<void*>(address);
  if (launch->static_shared.holds(pointer) || launch->dynamic_shared.holds(pointer)) return true;
  for (const Acquisition& acquired : acquisitions) {
    if (acquired.thread != running_thread && acquired.time >= barrier_time) continue;
    auto& blocks = published[acquired.address];
    auto found = blocks.find(past.block);
    if (found == blocks.end()) continue;
    bool is_ticket = past_kind == kAtomic && address - acquired.address < acquired.size;
    if (is_ticket || past.time < found->second[past.thread]) return true;
  }
  return false;
}

// Python turns "<offset>" into a file and line.
unsigned offset_in_library(uint32_t code) {
  Dl_info library;
  dladdr(reinterpret_cast<void*>(launch->entry), &library);
  return code - uint32_t(uintptr_t(library.dli_fbase)) - 1;
}

void note(const volatile void* pointer, size_t size, Kind kind, void* code) {
  Span positions = {reinterpret_cast<char*>(&position), sizeof position};
  if (stacks.holds(pointer) || positions.holds(pointer)) return;
  Access access = {now, block, running_thread, uint32_t(uintptr_t(code))};
  for (size_t i = 0; i < launch->n_forbidden; ++i)
    if (launch->forbidden[i].holds(static_cast<const volatile char*>(pointer) + size - 1))
      fault("out of bounds: %s at <%#x>", kKindNames[kind], offset_in_library(access.code));

  History* page = nullptr;
  for (uintptr_t address = uintptr_t(pointer); address < uintptr_t(pointer) + size; ++address) {
    if (!page || address % kPageSize == 0) {
      auto& owner = shadow[address / kPageSize];
      if (!owner) owner = std::make_unique<History[]>(kPageSize);
      page = owner.get();
    }
    History& history = page[address % kPageSize];
    auto check = [&](const Access& past, Kind past_kind) {
      if (!ordered(past, past_kind, address))
        fault("data race: this %s at <%#x> is not ordered after the %s at <%#x> by thread %u of %s",
              kKindNames[kind], offset_in_library(access.code), kKindNames[past_kind],
              offset_in_library(past.code), past.thread,
              past.block == block ? "this block" : "another block");
    };
    check(history.write, kWrite);
    for (Kind other : {kRead, kAtomic})
      if (other != kind) check(history.latest[other], other), check(history.earlier[other], other);

    if (kind == kWrite) {
      history = {access, {}, {}};
      continue;
    }
    Access &latest = history.latest[kind], &earlier = history.earlier[kind];
    // No barrier can order another block's access, so that one is the more telling to keep.
    bool keep = earlier.block != block && !ordered(earlier, kind, address);
    if (!keep && !ordered(latest, kind, address)) earlier = latest;
    latest = access;
  }
}

}  // namespace

void note_fence() {
  fences[running_thread] = {++now, barrier_time};
  block_has_fence = true;
}

void note_atomic(const volatile void* pointer, unsigned size) {
  note(pointer, size, kAtomic, __builtin_return_address(0));
  uintptr_t address = uintptr_t(pointer);
  if (published.count(address)) acquisitions.push_back({address, size, running_thread, now});
  if (!block_has_fence || launch->static_shared.holds(pointer) ||
      launch->dynamic_shared.holds(pointer))
    return;
  auto fence_of = [](unsigned thread) {
    return thread == running_thread ? fences[thread] : fences_before_barrier[thread];
  };
  Time whole_block = 0;
  for (unsigned thread = 0; thread < n_threads; ++thread)
    whole_block = std::max(whole_block, fence_of(thread).whole_block);
  if (!whole_block) return;  // No fence is ordered before this atomic.
  std::vector<Time>& times = published[address][block];
  times.resize(n_threads);
  for (unsigned thread = 0; thread < n_threads; ++thread)
    times[thread] = std::max({times[thread], whole_block, fence_of(thread).own});
}

void races::begin_launch(const Launch& given) {
  launch = &given;
  n_threads = given.block_size.x * given.block_size.y * given.block_size.z;
  now = block = 0;
}

void races::end_launch() {
  if (!launch->check_races) return;
  shadow.clear();
  published.clear();
}

void races::begin_block() {
  ++block;
  barrier_time = ++now;
  block_has_fence = false;
  acquisitions.clear();
  memset(fences, 0, sizeof fences);
  memset(fences_before_barrier, 0, sizeof fences);
  memset(seen_in_warp, 0, n_threads * sizeof seen_in_warp[0]);
}

void races::pass_barrier() {
  barrier_time = ++now;
  if (block_has_fence) memcpy(fences_before_barrier, fences, sizeof fences);
}

void races::pass_warp_barrier(unsigned first_thread, unsigned lanes) {
  ++now;
  for (unsigned other = 0; other < 32; ++other) {
    Time seen = lanes >> other & 1 ? now : 0;
    for (unsigned lane = 0; lane < 32; ++lane)
      if (lanes >> lane & 1) seen = std::max(seen, seen_in_warp[first_thread + lane][other]);
    for (unsigned lane = 0; lane < 32; ++lane)
      if (lanes >> lane & 1) seen_in_warp[first_thread + lane][other] = seen;
  }
}

#define HOOKS(size)                                                                          \
  void __tsan_read##size(void* p) { note(p, size, kRead, __builtin_return_address(0)); }     \
  void __tsan_write##size(void* p) { note(p, size, kWrite, __builtin_return_address(0)); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* p, size_t size) { note(p, size, kRead, __builtin_return_address(0)); }
void __tsan_write_range(void* p, size_t size) { note(p, size, kWrite, __builtin_return_address(0)); }
void __tsan_init() {}
}

}  // namespace emulator
