// Writes the codes of dense rows into a page.
//
//   strided_values   (n_rows, n_columns)  strides are in elements, and may be zero or negative
//   planes, columns  (n_listed,)          the planes to write, and the column that each reads
//   page             (n_tiles, n_planes, TILE)  output, from row `first_row`
//
// Launch: TILE threads, one block for each TILE rows and BATCH listed planes, with
// BATCH * (TILE + 1) keys of shared memory. Values pass through it so that both the reads of a
// row-major array and the plane-major writes are coalesced.

#include "codes.cuh"

extern "C" __global__ void __launch_bounds__(TILE) bin_dense(
    const Value* __restrict__ strided_values, i64 row_stride, i64 column_stride, i64 n_rows,
    int is_row_major, const int* __restrict__ planes, const int* __restrict__ columns,
    int n_listed, const i64* __restrict__ plane_rules, const Key* __restrict__ edges,
    Key sentinel_low, Key sentinel_high, Code* __restrict__ page, int n_planes, i64 first_row)
{
    extern __shared__ __align__(16) unsigned char shared[];
    Key* staged = (Key*)shared;
    constexpr int PITCH = TILE + 1;  // odd, so that one row's values fall in different banks

    const u32 n_batches = (n_listed + BATCH - 1) / BATCH;
    const int first_listed = blockIdx.x % n_batches * BATCH;
    const i64 block_row = (i64)(blockIdx.x / n_batches) * TILE;
    const int batch_size = least(n_listed - first_listed, BATCH);
    const int block_rows = (int)least<i64>(n_rows - block_row, TILE);

    const Key* bits = (const Key*)strided_values + block_row * row_stride;
#pragma unroll 8
    for (u32 step = 0; step < BATCH; ++step) {
        const u32 item = step * TILE + threadIdx.x;
        const int row = is_row_major ? item / BATCH : threadIdx.x;
        const int slot = is_row_major ? item % BATCH : step;
        if (row < block_rows && slot < batch_size)
            staged[slot * PITCH + row] =
                bits[row * row_stride + columns[first_listed + slot] * column_stride];
    }
    __syncthreads();

    if ((int)threadIdx.x >= block_rows) return;
    Code* codes = page + place_in_page(first_row + block_row + threadIdx.x, n_planes);
    for (int slot = 0; slot < batch_size; ++slot) {
        const i64 plane = planes[first_listed + slot];
        codes[plane * TILE] = code_of(
            staged[slot * PITCH + threadIdx.x], ((const PlaneRule*)plane_rules)[plane], edges,
            sentinel_low, sentinel_high);
    }
}
