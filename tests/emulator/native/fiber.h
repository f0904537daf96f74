// Switches between stacks. swapcontext makes a system call each time, so x86-64 has its own.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE)

extern "C" __attribute__((visibility("hidden"))) void swap_stacks(void** from, void* to);
asm(R"(
  .pushsection .text
swap_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

struct Fiber {
  void* stack_pointer;

  void prepare(char* stack, size_t size, void (*start)()) {
    // Six saved registers, the address to return to, and the slot that a call would have filled.
    void** frame = reinterpret_cast<void**>(stack + size) - 8;
    frame[6] = reinterpret_cast<void*>(start);
    frame[7] = nullptr;
    stack_pointer = frame;
  }
  void switch_to(Fiber& next) { swap_stacks(&stack_pointer, next.stack_pointer); }
};

#else

#include <ucontext.h>

struct Fiber {
  ucontext_t context;

  void prepare(char* stack, size_t size, void (*start)()) {
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = size;
    context.uc_link = nullptr;
    makecontext(&context, start, 0);
  }
  void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};

#endif
