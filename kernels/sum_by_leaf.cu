// The one pass over the rows that a round makes: adds the last round's trees to the margins,
// computes `formula` for each row, and adds its two numbers to the row's leaf in this round's trees.
//
//   margins  (n_outputs, n_rows)
//   labels   (1 or n_outputs, n_rows), rows `label_stride` apart
//   weights  (n_rows,) if WEIGHTED
//   totals   (ALL_WORDS, leaves of the summed trees)  output, cleared by the caller
//
// Launch: any number of blocks for each group of `trees_per_group` summed trees. With more than
// one group, no trees may be added, as groups read the same margins.
//
// With SHARED_SUMS a block sums into (WORDS, group's leaves, replicas) words of shared memory and
// flushes them once. Lanes use different replicas, so that a crowded leaf does not serialise a warp.
//
// ONE_TREE is the common round: one output, one summed tree, at most one added, and aligned arrays.
// It has no branch between a row's loads, and keeps the added tree's values in shared memory too.

#include "accumulator.cuh"
#include "margins.cuh"

struct Terms {
    double first, second;
};

// Where a thread's sums go: word w of slot s is at words[w * stride + s * replicas], or for
// words from WORDS on at totals[w * totals_stride + s].
template <typename Word, typename Index>
struct Accumulator {
    Word* words;
    Index stride;
    int replicas;
    u64* totals;
    i64 totals_stride;

    __device__ __forceinline__ void add_term(Index slot, int sum, double term) const {
        if (__builtin_expect(near_position(term) < NEAR_POSITIONS, 1)) {
            add_near(words + slot * replicas, stride, sum, term);
        } else if (term != 0) {
            add_to_word(words + slot * replicas + FAR_COUNT_WORD * stride, 1);
            add_far(totals + slot, totals_stride, sum, term);
        }
    }

    // Neighbours in one leaf are merged first. Quads are fixed by the row number alone, so this
    // rounding is the same for every launch shape. `terms_at(i)` gives the terms of its row i.
    template <typename TermsAt>
    __device__ __forceinline__ void add(
        Index first_slot, const Quad<Leaf>& leaf, int count, TermsAt terms_at) const
    {
        double first = 0, second = 0;
        int n_merged = 0;
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            const Terms terms = terms_at(i);
            first += terms.first;
            second += terms.second;
            ++n_merged;
            if (i >= count || (i + 1 < count && leaf.at[(i + 1) % QUAD] == leaf.at[i])) continue;
            const Index slot = first_slot + (Index)leaf.at[i];
            add_term(slot, 0, first);
            add_term(slot, 1, second);
            add_to_word(words + slot * replicas + COUNT_WORD * stride, n_merged);
            first = second = n_merged = 0;
        }
    }
};

__device__ __forceinline__ Terms terms_of(double score, double y, double weight CONSTANT_PARAMETERS) {
    Terms terms;
    formula(score, y, terms.first, terms.second CONSTANT_ARGUMENTS);
    return WEIGHTED ? Terms{terms.first * weight, terms.second * weight} : terms;
}

// A row's largest margin, and the sum of exp(margin - largest) over its outputs.
struct Normaliser {
    Quad<double> largest, total;
};

// One pass: whenever the largest margin so far changes, the total is rescaled.
__device__ __forceinline__ Normaliser normaliser_of(
    const double* margins, i64 n_rows, int n_outputs, int count)
{
    Normaliser found = {load_quad(margins, count), {{1, 1, 1, 1}}};
    for (int output = 1; output < n_outputs; ++output) {
        const Quad<double> margin = load_quad(margins + output * n_rows, count);
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            const double gap = margin.at[i] - found.largest.at[i], odds = exp(-fabs(gap));
            found.total.at[i] = gap > 0 ? found.total.at[i] * odds + 1 : found.total.at[i] + odds;
            found.largest.at[i] = gap > 0 ? margin.at[i] : found.largest.at[i];
        }
    }
    return found;
}

// Adds the nonzero words of a block's (WORDS, n_slots, replicas) sums to the global totals.
__device__ __forceinline__ void flush(
    const int* words, int n_slots, int replicas, u64* totals, i64 totals_stride)
{
    for (int i = threadIdx.x; i < WORDS * n_slots; i += THREADS) {
        const int turn = i * replicas / 32;  // lanes start at different replicas, and so banks
        i64 total = 0;
        for (int replica = 0; replica < replicas; ++replica)
            total += words[i * replicas + ((replica + turn) & (replicas - 1))];
        if (total != 0) atomicAdd(totals + i / n_slots * totals_stride + i % n_slots, (u64)total);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) sum_by_leaf(
    const Leaf* __restrict__ leaves, i64 leaves_stride, int window_start,
    const int* __restrict__ source_tree, const int* __restrict__ output,
    const i64* __restrict__ leaf_start, const double* __restrict__ value, int added_begin,
    int added_end, int summed_begin, int summed_end, int trees_per_group, int replicas,
    int backwards, double* margins, i64 n_rows, int n_outputs, const Label* __restrict__ labels,
    i64 label_stride, int one_hot, const double* __restrict__ weights, u64* totals
    CONSTANT_PARAMETERS)
{
    extern __shared__ __align__(16) unsigned char shared[];
    const Trees trees = {
        leaves, leaves_stride, window_start, source_tree, output, leaf_start, value};
    const u32 n_groups =
        ONE_TREE ? 1 : (summed_end - summed_begin + trees_per_group - 1) / trees_per_group;
    const int begin = summed_begin + blockIdx.x % n_groups * trees_per_group;
    const int end = least(begin + trees_per_group, summed_end);
    const i64 first_leaf = leaf_start[begin];
    const i64 totals_stride = leaf_start[summed_end] - leaf_start[summed_begin];
    totals += first_leaf - leaf_start[summed_begin];

    const bool adds = added_begin < added_end;
    const int added_tree = ONE_TREE && adds ? added_begin : begin;
    const double* added_values = value + leaf_start[added_tree];
    const Leaf* added_leaves = trees.leaves_of(added_tree);
    const Leaf* summed_leaves = trees.leaves_of(begin);

#if SHARED_SUMS
    int* words = (int*)shared;
    const int n_slots = (int)(leaf_start[end] - first_leaf), stride = n_slots * replicas;
    for (int i = threadIdx.x; i < WORDS * stride; i += THREADS) words[i] = 0;
    if constexpr (ONE_TREE) {
        double* staged = (double*)(words + WORDS * stride);  // aligned, as WORDS is even
        // With no tree to add, adding zeros saves a branch, behind which a load would wait.
        const int n_values = (int)(leaf_start[added_tree + 1] - leaf_start[added_tree]);
        for (int i = threadIdx.x; i < n_values; i += THREADS) staged[i] = adds ? added_values[i] : 0;
        added_values = staged;
    }
    __syncthreads();
    const Accumulator<int, int> sums = {
        words + (threadIdx.x & (replicas - 1)), stride, replicas, totals, totals_stride};
#else
    const Accumulator<u64, i64> sums = {totals, totals_stride, 1, totals, totals_stride};
#endif

    const auto one_tree = [&](i64 row, int count, bool wide) {
        const Quad<Leaf> added = *(const Quad<Leaf>*)(added_leaves + row);
        const Quad<Leaf> summed = *(const Quad<Leaf>*)(summed_leaves + row);
        Quad<double> margin = load_quad(margins + row, count, wide), weight = {};
        if constexpr (WEIGHTED) weight = load_quad(weights + row, count, wide);
        const Quad<Label> label = load_quad(labels + row, count, wide);
        if (SHARED_SUMS || adds) {
            add_values(margin, added_values, added);
            store_quad(margins + row, margin, count, wide);
        }
        // Each row's terms are summed before the next row's are computed, which saves registers.
        sums.add(0, summed, count, [&](int i) {
            return terms_of(margin.at[i], label.at[i], weight.at[i] CONSTANT_ARGUMENTS);
        });
    };
    if (ONE_TREE && n_rows % QUAD && blockIdx.x == gridDim.x - 1 && threadIdx.x == 0)
        one_tree(n_rows / QUAD * QUAD, (int)(n_rows % QUAD), false);

    // Rounds run forwards and backwards in turn, to start on the margins that are still in cache.
    const u32 n_runs = (u32)((n_rows + THREADS * QUAD - 1) / (THREADS * QUAD));
    for (u32 run = blockIdx.x / n_groups; run < n_runs; run += gridDim.x / n_groups) {
        const i64 row = ((i64)(backwards ? n_runs - 1 - run : run) * THREADS + threadIdx.x) * QUAD;
        if constexpr (ONE_TREE) {
            if (row + QUAD <= n_rows) one_tree(row, QUAD, true);
        } else if (row < n_rows) {
            const int count = (int)least<i64>(n_rows - row, QUAD);
            add_trees(trees, added_begin, added_end, margins, n_rows, row, count);
            const Quad<double> weight = WEIGHTED ? load_quad(weights + row, count) : Quad<double>();
            Normaliser softmax = {};
            if constexpr (SOFTMAX) softmax = normaliser_of(margins + row, n_rows, n_outputs, count);

            Terms terms[QUAD] = {};  // of output `known`, which parallel trees share
            for (int tree = begin, known = -1; tree < end; ++tree) {
                const Quad<Leaf> summed = *(const Quad<Leaf>*)(trees.leaves_of(tree) + row);
                if (output[tree] != known) {
                    known = output[tree];
                    const Quad<double> margin = load_quad(margins + known * n_rows + row, count);
                    const Quad<Label> label = load_quad(labels + known * label_stride + row, count);
#pragma unroll
                    for (int i = 0; i < QUAD; ++i) {
                        double score = margin.at[i];
                        if constexpr (SOFTMAX)
                            score = exp(score - softmax.largest.at[i]) / softmax.total.at[i];
                        const double y = one_hot ? (int)label.at[i] == known : label.at[i];
                        terms[i] = terms_of(score, y, weight.at[i] CONSTANT_ARGUMENTS);
                    }
                }
                const auto terms_at = [&](int i) { return terms[i]; };
                sums.add(leaf_start[tree] - first_leaf, summed, count, terms_at);
            }
        }
    }

#if SHARED_SUMS
    __syncthreads();
    flush(words, n_slots, replicas, totals, totals_stride);
#endif
}
