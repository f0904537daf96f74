// Turns a window's leaves into the numbers that the source library gives them.
//
//   leaves      (n_trees, leaves_stride)
//   leaf_start  (n_trees,)         where each of these trees begins in `leaf_id`
//   names       (n_trees, n_rows)  output
//
// Launch: for each tree, `row_blocks` blocks with a thread for every four rows.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) name_leaves(
    const Leaf* __restrict__ leaves, i64 leaves_stride, const int* __restrict__ leaf_id,
    const i64* __restrict__ leaf_start, int* __restrict__ names, i64 n_rows, int row_blocks)
{
    const i64 tree = blockIdx.x / row_blocks;
    const i64 row = ((i64)(blockIdx.x % row_blocks) * THREADS + threadIdx.x) * QUAD;
    if (row >= n_rows) return;
    const int count = (int)least<i64>(n_rows - row, QUAD);
    const Quad<Leaf> leaf = *(const Quad<Leaf>*)(leaves + tree * leaves_stride + row);
    Quad<int> name;
#pragma unroll
    for (int i = 0; i < QUAD; ++i) name.at[i] = leaf_id[leaf_start[tree] + leaf.at[i]];
    int* address = names + tree * n_rows + row;
    store_quad(address, name, count, is_wide(address, count));
}
