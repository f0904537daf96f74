// Adds the leaf values of a layout's trees `begin` to `end` to (n_outputs, n_rows) margins.
//
// Launch: a thread for every four rows.

#include "margins.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) add_leaves(
    const Leaf* __restrict__ leaves, i64 leaves_stride, int window_start,
    const int* __restrict__ source_tree, const int* __restrict__ output,
    const i64* __restrict__ leaf_start, const double* __restrict__ value, int begin, int end,
    double* __restrict__ margins, i64 n_rows)
{
    const Trees trees = {
        leaves, leaves_stride, window_start, source_tree, output, leaf_start, value};
    const i64 row = ((i64)blockIdx.x * THREADS + threadIdx.x) * QUAD;
    if (row < n_rows)
        add_trees(trees, begin, end, margins, n_rows, row, (int)least<i64>(n_rows - row, QUAD));
}
