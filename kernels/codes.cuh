// Turns one value into its code in one plane.
//
// Values are compared as integers of type Key, never as floats: CuPy compiles with flush-to-zero,
// under which a float32 subnormal would equal zero, and so differ from the CPU.

#include "common.cuh"

constexpr Key LARGEST_KEY = Key(~u64(0) >> (65 - 8 * sizeof(Key)));
constexpr Key INFINITE_KEY = Key(sizeof(Key) == 4 ? 0x7f800000ll : 0x7ff0000000000000ll);

// A plane's row in the table `plane_rules`.
struct PlaneRule {
    i64 first_edge;    // where its search tree starts in `edges`
    i64 height;        // of that tree
    i64 missing_code;
    i64 near_zero;     // keys of at most this size are missing; -1 for none
};

// `edges` holds each plane's keys as a complete search tree, level by level from index 1, so that
// the first six steps of a whole warp's search each read a single cache line.
__device__ __forceinline__ Code code_of(
    Key bits, const PlaneRule& rule, const Key* __restrict__ edges, Key sentinel_low,
    Key sentinel_high)
{
    const Key size = bits & LARGEST_KEY;
    const Key key = bits < 0 ? -size : size;
    const Key* tree = edges + rule.first_edge;
    const int height = (int)rule.height;
    u32 position = 1;
    for (int level = 0; level < height; ++level) position = 2 * position + (tree[position] <= key);
    const bool missing = size > INFINITE_KEY || size <= (Key)rule.near_zero
                         || (key >= sentinel_low && key <= sentinel_high);
    return missing ? (Code)rule.missing_code : (Code)(position - (1u << height));
}

// Where a row's code in plane 0 lies in a (n_tiles, n_planes, TILE) page.
__device__ __forceinline__ i64 place_in_page(i64 row, int n_planes) {
    return row / TILE * n_planes * TILE + row % TILE;
}
