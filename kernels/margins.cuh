// Reads a window's leaves, and adds their values to the margins of four rows.

#include "common.cuh"

// A layout's trees, with the leaf that each row reaches in those that the window covers.
struct Trees {
    const Leaf* leaves;  // (window's trees, leaves_stride), padded to whole tiles
    i64 leaves_stride;
    int window_start;
    const int* source_tree;
    const int* output;
    const i64* leaf_start;
    const double* value;

    __device__ __forceinline__ const Leaf* leaves_of(int tree) const {
        return leaves + (source_tree[tree] - window_start) * leaves_stride;
    }
};

__device__ __forceinline__ void add_values(
    Quad<double>& margin, const double* values, const Quad<Leaf>& leaf)
{
#pragma unroll
    for (int i = 0; i < QUAD; ++i) margin.at[i] += values[leaf.at[i]];
}

// Adds trees `begin` to `end`, in order, to `count` rows of (n_outputs, n_rows) margins. The
// margins stay in registers for as long as the trees serve one output.
__device__ __forceinline__ void add_trees(
    const Trees& trees, int begin, int end, double* margins, i64 n_rows, i64 row, int count)
{
    while (begin < end) {
        const int output = MANY_OUTPUTS ? trees.output[begin] : 0;
        int run_end = MANY_OUTPUTS ? begin + 1 : end;
        while (run_end < end && trees.output[run_end] == output) ++run_end;

        double* address = margins + output * n_rows + row;
        const bool wide = is_wide(address, count);
        Quad<double> margin = load_quad(address, count, wide);
#pragma unroll 4
        for (; begin < run_end; ++begin)
            add_values(margin, trees.value + trees.leaf_start[begin],
                       *(const Quad<Leaf>*)(trees.leaves_of(begin) + row));
        store_quad(address, margin, count, wide);
    }
}
