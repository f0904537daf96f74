// Sets the leaf values of some trees from their sums: offset + rate * step.
//
//   sums                       (3, n_leaves)  gradient, hessian and number of rows
//   rate                       (n_trees,)
//   offset, leaf_lambda, value (n_leaves,)
//
// Launch: a block for each tree from `first_tree`.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) solve(
    const double* __restrict__ sums, i64 n_leaves, const i64* __restrict__ leaf_start,
    const double* __restrict__ rate, const double* __restrict__ offset,
    const double* __restrict__ leaf_lambda, double* __restrict__ value, int first_tree
    CONSTANT_PARAMETERS)
{
    const int tree = first_tree + blockIdx.x;
    for (i64 leaf = leaf_start[tree] + threadIdx.x; leaf < leaf_start[tree + 1]; leaf += THREADS) {
        double step;
        newton_step(sums[leaf], sums[n_leaves + leaf], leaf_lambda[leaf], step CONSTANT_ARGUMENTS);
        value[leaf] = offset[leaf] + rate[tree] * step;
    }
}
