// Runs a grid one block at a time, with a fiber for each thread, both in a seeded random order.
// A thread runs until it reaches a barrier or a warp collective. The caller holds a lock.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "fiber.h"
#include "runtime.h"

extern "C" void* __tls_get_addr(size_t*);

namespace emulator {

Position position;
Span stacks;
unsigned running_thread;

namespace {

constexpr size_t kStackSize = 128 * 1024 + 320;  // Uneven, to spread stacks over the cache's sets.
constexpr unsigned char kPoison = 0x7B;

struct Thread {
  Fiber fiber;
  dim3 index;
  char* stack;
  Collective kind;
  unsigned mask, source_lane;
  long long value, result;
};

struct Warp {
  unsigned live, waiting;
};

const Launch* launch;
Thread threads[kMostThreads];
Warp warps[kMostThreads / 32];
unsigned n_threads, n_live;
unsigned ready[kMostThreads], n_ready;
char* free_stacks[kMostThreads];
unsigned n_free_stacks;
unsigned n_at_barrier;
int barrier_line, barrier_votes, barrier_result;
uint64_t random_state;

Fiber host;
pthread_t host_thread;
sigjmp_buf on_fault;
struct sigaction earlier_handler;
char message[1024];

unsigned random_below(unsigned limit) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return (random_state >> 32) * limit >> 32;
}

void run_threads();

// Makes a ready thread the running one.
Thread& pick() {
  if (!n_ready) {
    if (n_at_barrier == n_live)
      fault("divergent barrier on line %d: %u threads returned without reaching it", barrier_line,
            n_threads - n_live);
    fault("deadlock: lanes wait in a warp collective that others in its mask never reach");
  }
  unsigned slot = random_below(n_ready);
  running_thread = ready[slot];
  ready[slot] = ready[--n_ready];
  position.thread = threads[running_thread].index;
  position.lane = running_thread % 32;
  return threads[running_thread];
}

void resume(Fiber& from, Thread& next) {
  if (!next.stack) {
    next.stack = free_stacks[--n_free_stacks];
    next.fiber.prepare(next.stack, kStackSize, run_threads);
  }
  if (&from != &next.fiber) from.switch_to(next.fiber);
}

void yield() {
  Fiber& from = threads[running_thread].fiber;
  resume(from, pick());
}

template <class Visit>
void for_lanes(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

long long combine(const Thread& thread, const Thread* warp, unsigned lanes) {
  if (thread.kind == Collective::shuffle)
    return lanes >> thread.source_lane & 1 ? warp[thread.source_lane].value
                                           : 0x0101010101010101 * kPoison;
  bool from_zero = thread.kind == Collective::ballot || thread.kind == Collective::match ||
                   thread.kind == Collective::add;
  long long result = from_zero ? 0 : thread.value;
  for_lanes(lanes, [&](unsigned lane) {
    long long value = warp[lane].value;
    switch (thread.kind) {
      case Collective::ballot: result |= (long long)(value != 0) << lane; break;
      case Collective::match: result |= (long long)(value == thread.value) << lane; break;
      case Collective::add: result += value; break;
      case Collective::min: result = value < result ? value : result; break;
      case Collective::max: result = value > result ? value : result; break;
      case Collective::bit_and: result &= value; break;
      case Collective::bit_or: result |= value; break;
      default: break;
    }
  });
  return result;
}

// Completes the collective that `member` waits in, if every live lane of its mask has arrived.
void try_collective(unsigned member) {
  unsigned first = member / 32 * 32, mask = threads[member].mask;
  Warp& warp = warps[member / 32];
  unsigned lanes = mask & warp.live;
  if (lanes & ~warp.waiting) return;
  Collective kind = threads[member].kind;
  bool same = true;
  for_lanes(lanes, [&](unsigned lane) {
    same &= threads[first + lane].mask == mask && threads[first + lane].kind == kind;
  });
  if (!same) return;
  bool per_lane = kind == Collective::shuffle || kind == Collective::match;
  long long common = per_lane ? 0 : combine(threads[member], threads + first, lanes);
  for_lanes(lanes, [&](unsigned lane) {
    Thread& thread = threads[first + lane];
    thread.result = per_lane ? combine(thread, threads + first, lanes) : common;
    ready[n_ready++] = first + lane;
  });
  warp.waiting &= ~lanes;
  if (kind == Collective::sync && launch->check_races) races::pass_warp_barrier(first, lanes);
}

// The body of every fiber. A thread that has not started takes over the stack of one that ends.
void run_threads() {
  for (;;) {
    launch->entry(launch->arguments);
    Thread& ended = threads[running_thread];
    unsigned first = running_thread / 32 * 32;
    Warp& warp = warps[first / 32];
    warp.live &= ~(1u << running_thread % 32);
    for_lanes(warp.waiting, [&](unsigned lane) {
      if (warp.waiting >> lane & 1) try_collective(first + lane);
    });
    if (!--n_live) ended.fiber.switch_to(host);
    Thread& next = pick();
    if (next.stack) ended.fiber.switch_to(next.fiber);
    next.stack = ended.stack;
  }
}

dim3 unravel(unsigned number, dim3 size) {
  return {number % size.x, number / size.x % size.y, number / size.x / size.y};
}

void run_block(unsigned number) {
  position.block = unravel(number, launch->grid_size);
  for (Span shared : {launch->static_shared, launch->dynamic_shared})
    if (shared.size) memset(shared.start, kPoison, shared.size);
  for (unsigned thread = 0; thread < n_threads; ++thread) {
    threads[thread].stack = nullptr;
    ready[thread] = thread;
    free_stacks[thread] = stacks.start + thread * kStackSize;
  }
  for (unsigned first = 0; first < n_threads; first += 32)
    warps[first / 32] = {n_threads - first >= 32 ? ~0u : (1u << (n_threads - first)) - 1, 0};
  n_ready = n_live = n_free_stacks = n_threads;
  n_at_barrier = barrier_votes = 0;
  if (launch->check_races) races::begin_block();
  resume(host, pick());
}

void on_segmentation_fault(int, siginfo_t* information, void*) {
  if (pthread_equal(pthread_self(), host_thread))
    fault("out of bounds: illegal address %p", information->si_addr);
  sigaction(SIGSEGV, &earlier_handler, nullptr);  // Not a kernel's: let it happen again.
}

}  // namespace

void fault(const char* format, ...) {
  int used = snprintf(message, sizeof message, "block (%u, %u, %u), thread %u: ", position.block.x,
                      position.block.y, position.block.z, running_thread);
  va_list values;
  va_start(values, format);
  vsnprintf(message + used, sizeof message - used, format, values);
  va_end(values);
  siglongjmp(on_fault, 1);
}

int barrier(int predicate, int line) {
  if (n_at_barrier && line != barrier_line)
    fault("divergent barrier: threads wait on both line %d and line %d", barrier_line, line);
  barrier_line = line;
  barrier_votes += predicate != 0;
  if (++n_at_barrier == n_threads) {
    barrier_result = barrier_votes;
    n_at_barrier = barrier_votes = 0;
    for (n_ready = 0; n_ready < n_threads; ++n_ready) ready[n_ready] = n_ready;
    if (launch->check_races) races::pass_barrier();
  }
  yield();
  return barrier_result;
}

long long collective(Collective kind, unsigned mask, long long value, unsigned source_lane) {
  if (!(mask >> position.lane & 1)) fault("the mask %#x leaves out the calling lane", mask);
  Thread& thread = threads[running_thread];
  thread.kind = kind;
  thread.mask = mask;
  thread.value = value;
  thread.source_lane = source_lane;
  warps[running_thread / 32].waiting |= 1u << position.lane;
  try_collective(running_thread);
  yield();
  return thread.result;
}

// Returns null, or what went wrong. `block_order` is a permutation of the grid's blocks.
extern "C" const char* run_grid(const Launch* given, const unsigned* block_order) {
  if (!stacks.start) {
    size_t size = kMostThreads * kStackSize;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return "there is no memory for the threads' stacks";
    stacks = {static_cast<char*>(start), size};
  }
  launch = given;
  random_state = launch->seed;
  dim3 grid = position.grid_size = launch->grid_size;
  dim3 block = position.block_size = launch->block_size;
  position.dynamic_shared = launch->dynamic_shared.start;
  n_threads = block.x * block.y * block.z;
  for (unsigned thread = 0; thread < n_threads; ++thread)
    threads[thread].index = unravel(thread, block);

  struct sigaction handler = {};
  handler.sa_sigaction = on_segmentation_fault;
  handler.sa_flags = SA_SIGINFO | SA_NODEFER;
  host_thread = pthread_self();
  sigaction(SIGSEGV, &handler, &earlier_handler);
  races::begin_launch(*launch);
  message[0] = 0;
  if (!sigsetjmp(on_fault, 0))
    for (unsigned turn = 0; turn < grid.x * grid.y * grid.z; ++turn) run_block(block_order[turn]);
  races::end_launch();
  sigaction(SIGSEGV, &earlier_handler, nullptr);
  return message[0] ? message : nullptr;
}

// Returns the calling thread's copy of a kernel library's __shared__ variables.
extern "C" Span static_shared_of(void* library) {
  link_map* map;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  auto* file = reinterpret_cast<ElfW(Ehdr)*>(map->l_addr);
  auto* segments = reinterpret_cast<ElfW(Phdr)*>(map->l_addr + file->e_phoff);
  for (unsigned i = 0; i < file->e_phnum; ++i)
    if (segments[i].p_type == PT_TLS) {
      size_t module_and_offset[2] = {};
      dlinfo(library, RTLD_DI_TLS_MODID, &module_and_offset[0]);
      return {static_cast<char*>(__tls_get_addr(module_and_offset)), segments[i].p_memsz};
    }
  return {};
}

// What -fsanitize=bounds,alignment calls. Each record starts with a place in the source.
struct SourcePlace {
  const char* file;
  unsigned line;
};
extern "C" void __ubsan_handle_out_of_bounds_abort(SourcePlace* place, long index) {
  fault("out of bounds: index %ld at %s:%u", index, place->file, place->line);
}
extern "C" void __ubsan_handle_type_mismatch_v1_abort(SourcePlace* place, void* address) {
  fault("misaligned address %p at %s:%u", address, place->file, place->line);
}

}  // namespace emulator
