// Finds the leaf that each row of a page reaches in each tree of a window.
//
//   page        (n_tiles, n_planes, TILE)
//   nodes       tree t owns nodes[node_start[t]:node_start[t + 1]]: its root, then the left and
//               right child of its split k at 2k + 1 and 2k + 2
//   set_start   (n_splits,) where a categorical split's bits begin in `set_words`
//   leaves      (n_trees, leaves_stride)  output, from row `first_row`
//
// A node is one signed integer. A leaf is ~number. A split is, from the top bit down,
//
//   0 | plane | left child (CHILD_BITS) | largest code - cut (CUT_BITS)
//
// so that adding a row's code to the node carries into the child exactly when code > cut. Planes
// from `first_set_plane` are categorical: their cut is 0, and the code's bit stands in for it.
//
// Launch: one block for each `tiles_per_block` tiles and `trees_per_block` trees. A team of
// TILE / QUAD threads takes a tile; where a block has more teams than tiles, they share out the
// trees. Shared memory holds the block's tiles if SHARED_CODES, then `trees_per_stage` trees at a
// time if SHARED_NODES.

#include "common.cuh"

constexpr int TEAM = TILE / QUAD;

struct alignas(16) Chunk {
    u32 words[4];
};

struct Sets {
    const i64* start;  // of the tree's splits
    const u32* words;
    int first_plane;
};

__device__ __forceinline__ u32 plane_of(Node node) {
    return (u32)(node >> (CHILD_BITS + CUT_BITS));
}

__device__ __forceinline__ u32 child_of(Node node) {
    return (u32)(node >> CUT_BITS) & (u32)((1ull << CHILD_BITS) - 1);
}

// Where the child that a code leads to lies in the tree. Meaningless, but harmless, at a leaf.
__device__ __forceinline__ u32 follow(Node node, u32 code, const Sets& sets) {
    if constexpr (CATEGORICAL) {
        if (node >= 0 && (int)plane_of(node) >= sets.first_plane)
            code = sets.words[sets.start[child_of(node) / 2] + code / 32] >> code % 32 & 1;
    }
    return child_of(node + (Node)code);
}

// A thread's four rows are adjacent. With one-byte codes each lane of a warp then keeps to its
// own bank, whichever planes the lanes read, and the four walks hide each other's latency.
__device__ __forceinline__ Quad<Leaf> walk_tree(
    const Node* tree, const Code* codes, const Sets& sets)
{
    const Node root = tree[0];
    Quad<Leaf> leaf = {};
    if (root < 0) return leaf;

    Node node[QUAD];
    const Quad<Code> at_root = *(const Quad<Code>*)(codes + plane_of(root) * TILE);
#pragma unroll
    for (int i = 0; i < QUAD; ++i) node[i] = tree[follow(root, at_root.at[i], sets)];

    while ((node[0] & node[1] & node[2] & node[3]) >= 0) {
        // Only the loads are conditional, so that they are predicated and nothing branches.
        u32 code[QUAD];
#pragma unroll
        for (int i = 0; i < QUAD; ++i)
            code[i] = node[i] >= 0 ? codes[plane_of(node[i]) * TILE + i] : 0;
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            const u32 child = follow(node[i], code[i], sets);
            if (node[i] >= 0) node[i] = tree[child];
        }
    }
#pragma unroll
    for (int i = 0; i < QUAD; ++i) leaf.at[i] = (Leaf)~node[i];
    return leaf;
}

extern "C" __global__ void __launch_bounds__(THREADS) walk(
    const Code* __restrict__ page, i64 n_tiles, int n_planes, const Node* __restrict__ nodes,
    const i64* __restrict__ node_start, const i64* __restrict__ set_start,
    const u32* __restrict__ set_words, int first_set_plane, int first_tree, int n_trees,
    Leaf* __restrict__ leaves, i64 leaves_stride, i64 first_row, int tiles_per_block,
    int trees_per_block, int trees_per_stage)
{
    extern __shared__ __align__(16) unsigned char shared[];
    const u32 tree_blocks = (n_trees + trees_per_block - 1) / trees_per_block;
    const i64 first_tile = (i64)(blockIdx.x / tree_blocks) * tiles_per_block;
    const int begin = first_tree + blockIdx.x % tree_blocks * trees_per_block;
    const int end = least(begin + trees_per_block, first_tree + n_trees);
    const int block_tiles = (int)least<i64>(n_tiles - first_tile, tiles_per_block);

    const Code* tiles = page + first_tile * n_planes * TILE;
    Node* staged = (Node*)shared;
    if constexpr (SHARED_CODES) {
        const int tile_chunks = n_planes * (int)(TILE * sizeof(Code) / sizeof(Chunk));
        for (int i = threadIdx.x; i < block_tiles * tile_chunks; i += THREADS)
            ((Chunk*)shared)[i] = ((const Chunk*)tiles)[i];
        tiles = (const Code*)shared;
        staged = (Node*)((Chunk*)shared + tiles_per_block * tile_chunks);
        __syncthreads();
    }

    const int team = threadIdx.x / TEAM, tile = team % tiles_per_block;
    const int tree_step = THREADS / TEAM / tiles_per_block;
    const int lane_row = threadIdx.x % TEAM * QUAD;
    const Code* codes = tiles + (i64)tile * n_planes * TILE + lane_row;
    Leaf* output = leaves + first_row + (first_tile + tile) * TILE + lane_row;

    for (int stage = begin; stage < end; stage += trees_per_stage) {
        const int stage_end = least(stage + trees_per_stage, end);
        const i64 first_node = node_start[stage];
        if constexpr (SHARED_NODES) {
            const int n_nodes = (int)(node_start[stage_end] - first_node);
            __syncthreads();  // every team has left the trees that are overwritten here
#pragma unroll 4
            for (int i = threadIdx.x; i < n_nodes; i += THREADS) staged[i] = nodes[first_node + i];
            __syncthreads();
        }
        if (tile >= block_tiles) continue;
        for (int tree = stage + team / tiles_per_block; tree < stage_end; tree += tree_step) {
            const i64 root = node_start[tree];
            const Node* own = SHARED_NODES ? staged + (int)(root - first_node) : nodes + root;
            const i64 first_split = CATEGORICAL ? (root - tree) / 2 : 0;
            const Sets sets = {set_start + first_split, set_words, first_set_plane};
            *(Quad<Leaf>*)(output + (tree - first_tree) * leaves_stride) =
                walk_tree(own, codes, sets);
        }
    }
}
