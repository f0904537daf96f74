// Turns an accumulator into float64 sums, and leaves it cleared for the next round.
//
//   totals  (ALL_WORDS, n_slots)
//   sums    (3, n_leaves)         output, in the n_slots columns from `first_leaf`
//
// Launch: a thread for every slot.

#include "accumulator.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) finish_sums(
    u64* __restrict__ totals, i64 n_slots, double* __restrict__ sums, i64 n_leaves, i64 first_leaf)
{
    const i64 slot = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (slot >= n_slots) return;
    u64* words = totals + slot;
    const u64 count = words[COUNT_WORD * n_slots], faults = words[FAULT_WORD * n_slots];
    const bool has_far = words[FAR_COUNT_WORD * n_slots] != 0;
    const double first = take_sum(words, n_slots, 0, has_far);
    const double second = take_sum(words, n_slots, 1, has_far);
    words[COUNT_WORD * n_slots] = words[FAR_COUNT_WORD * n_slots] = words[FAULT_WORD * n_slots] = 0;

    const double not_a_number = __hiloint2double(0x7ff80000, 0);
    double* column = sums + first_leaf + slot;
    column[0] = faults ? not_a_number : first;
    column[n_leaves] = faults ? not_a_number : second;
    column[2 * n_leaves] = (double)count;
}
