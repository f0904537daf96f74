// Writes the codes of CSR rows into a page.
//
//   row_start         (n_rows + 1,)      counted from the matrix's start, not from `values`
//   features, values  (n_entries,)       no feature twice in a row
//   feature_start     (n_features + 1,)  feature f has planes[feature_start[f]:feature_start[f+1]]
//   absent_codes      (n_planes,)        the code of an entry that is not stored
//   page              (n_tiles, n_planes, TILE)  output, from row `first_row`
//
// Launch: one block of ROWS * THREADS_PER_ROW threads for each ROWS rows.

#include "codes.cuh"

extern "C" __global__ void __launch_bounds__(ROWS * THREADS_PER_ROW, 4) bin_sparse(
    const i64* __restrict__ row_start, const int* __restrict__ features,
    const Value* __restrict__ values, i64 n_rows, const i64* __restrict__ feature_start,
    const int* __restrict__ planes, const Code* __restrict__ absent_codes,
    const i64* __restrict__ plane_rules, const Key* __restrict__ edges, Key sentinel_low,
    Key sentinel_high, Code* page, int n_planes, i64 first_row)
{
    const i64 block_row = (i64)blockIdx.x * ROWS;

    // Neighbouring threads take neighbouring rows here, and neighbouring entries below.
    i64 row = block_row + threadIdx.x % ROWS;
    if (row < n_rows) {
        Code* codes = page + place_in_page(first_row + row, n_planes);
        for (i64 plane = threadIdx.x / ROWS; plane < n_planes; plane += THREADS_PER_ROW)
            codes[plane * TILE] = absent_codes[plane];
    }
    __syncthreads();  // a stored entry overwrites what another thread has filled in

    row = block_row + threadIdx.x / THREADS_PER_ROW;
    if (row >= n_rows) return;
    Code* codes = page + place_in_page(first_row + row, n_planes);
    const i64 begin = row_start[row] - row_start[0], end = row_start[row + 1] - row_start[0];
    for (i64 entry = begin + threadIdx.x % THREADS_PER_ROW; entry < end; entry += THREADS_PER_ROW) {
        const int feature = features[entry];
        const Key bits = ((const Key*)values)[entry];
        for (i64 listed = feature_start[feature]; listed < feature_start[feature + 1]; ++listed) {
            const i64 plane = planes[listed];
            codes[plane * TILE] = code_of(
                bits, ((const PlaneRule*)plane_rules)[plane], edges, sentinel_low, sentinel_high);
        }
    }
}
