// Like solve.cu, for rules in which a node's step depends on its ancestors': sums go up each tree
// a level at a time, and steps and bounds come down again.
//
//   children                        (n_splits, 2)  a split's number in its tree, or ~leaf
//   depth, direction, split_lambda  (n_splits,)
//
// Launch: a block for each tree from `first_tree`. Each needs a NodeState for every node of its
// tree: in shared memory if `in_shared`, and otherwise in `scratch`, one tree after another.

#include "common.cuh"

struct NodeState {
    double gradient, hessian, count, step, lower, upper;
};
static_assert(sizeof(NodeState) == STATE_BYTES, "the host sizes memory by STATE_BYTES");

extern "C" __global__ void __launch_bounds__(THREADS, 1) solve_top_down(
    const double* __restrict__ sums, i64 n_leaves, const i64* __restrict__ leaf_start,
    const double* __restrict__ rate, const double* __restrict__ offset,
    const double* __restrict__ leaf_lambda, double* __restrict__ value, int first_tree,
    const int* __restrict__ children, const int* __restrict__ depth,
    const double* __restrict__ direction, const double* __restrict__ split_lambda, int in_shared,
    double* scratch CONSTANT_PARAMETERS)
{
    extern __shared__ __align__(16) unsigned char shared[];
    const int tree = first_tree + blockIdx.x;
    const i64 first_leaf = leaf_start[tree], first_split = first_leaf - tree;
    const int n_splits = (int)(leaf_start[tree + 1] - first_leaf) - 1;
    const i64 nodes_before = 2 * (first_leaf - leaf_start[first_tree]) - blockIdx.x;
    children += 2 * first_split;
    depth += first_split;

    // Leaves lie below the splits, so that a link, which is ~leaf for a leaf, is an index.
    NodeState* node =
        (in_shared ? (NodeState*)shared : (NodeState*)scratch + nodes_before) + n_splits + 1;
    const double infinity = __hiloint2double(0x7ff00000, 0);
    const int n_levels = n_splits ? depth[n_splits - 1] + 1 : 0;

    for (int leaf = threadIdx.x; leaf <= n_splits; leaf += THREADS) {
        const double* column = sums + first_leaf + leaf;
        NodeState own = {column[0], column[n_leaves], column[2 * n_leaves], 0, -infinity, infinity};
        newton_step(
            own.gradient, own.hessian, leaf_lambda[first_leaf + leaf], own.step CONSTANT_ARGUMENTS);
        node[~leaf] = own;
    }

    // Splits are in order of depth, so each thread meets its own splits level by level.
    int split = n_splits - 1 - (int)threadIdx.x;
    for (int level = n_levels - 1; level >= 0; --level) {
        __syncthreads();
        for (; split >= 0 && depth[split] == level; split -= THREADS) {
            const NodeState &left = node[children[2 * split]], &right = node[children[2 * split + 1]];
            NodeState own = {left.gradient + right.gradient, left.hessian + right.hessian,
                             left.count + right.count, 0, -infinity, infinity};
            newton_step(own.gradient, own.hessian, split_lambda[first_split + split],
                        own.step CONSTANT_ARGUMENTS);
            node[split] = own;
        }
    }

    split = threadIdx.x;
    for (int level = 0; level < n_levels; ++level) {
        __syncthreads();
        for (; split < n_splits && depth[split] == level; split += THREADS) {
            const NodeState& own = node[split];
            NodeState &left = node[children[2 * split]], &right = node[children[2 * split + 1]];
            divide(own.step, own.lower, own.upper, direction[first_split + split], left.step,
                   left.count, right.step, right.count, left.step, left.lower, left.upper,
                   right.step, right.lower, right.upper CONSTANT_ARGUMENTS);
        }
    }

    __syncthreads();
    for (int leaf = threadIdx.x; leaf <= n_splits; leaf += THREADS)
        value[first_leaf + leaf] = offset[first_leaf + leaf] + rate[tree] * node[~leaf].step;
}
