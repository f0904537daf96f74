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
//   0 | left child | largest code - cut (CUT_BITS) | plane (PLANE_BITS)
//
// so that adding a row's code to the middle field carries into the child exactly when code > cut.
// Planes from `first_set_plane` are categorical: their cut is 0, and the code's bit stands in for it.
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

// The bytes from one plane to the next, and from one node to the next. They are read from memory
// because an address is then one multiply-add of registers. Known powers of two would become a
// shift, a mask and an add, and kernel arguments would be loaded again at every step.
struct Strides {
    u32 plane, node;
};

template <typename T>
__device__ __forceinline__ const T* advance(const T* start, u32 index, u32 stride) {
    return (const T*)((const char*)start + (u64)index * stride);
}

__device__ __forceinline__ u32 plane_of(Node node) {
    return (u32)node & (u32)((1ull << PLANE_BITS) - 1);
}

__device__ __forceinline__ u32 child_of(Node node) {
    return (u32)(node >> (CUT_BITS + PLANE_BITS));
}

// Where in the tree the child lies that a code leads to from a split.
__device__ __forceinline__ u32 follow(Node split, u32 code, const Sets& sets) {
    if constexpr (CATEGORICAL) {
        if ((int)plane_of(split) >= sets.first_plane)
            code = sets.words[sets.start[child_of(split) / 2] + code / 32] >> code % 32 & 1;
    }
    return child_of(split + ((Node)code << PLANE_BITS));
}

// A thread's four rows are adjacent. With one-byte codes each lane of a warp then keeps to its
// own bank, whichever planes the lanes read, and the four walks hide each other's latency.
__device__ __forceinline__ Quad<Leaf> walk_tree(
    const Node* tree, const Code* codes, const Sets& sets, Strides strides)
{
    const Node root = tree[0];
    Quad<Leaf> leaf = {};
    if (root < 0) return leaf;

    Node node[QUAD];
    const Quad<Code> at_root = *(const Quad<Code>*)advance(codes, plane_of(root), strides.plane);
    u32 code[QUAD];
#pragma unroll
    for (int i = 0; i < QUAD; ++i) {
        code[i] = at_root.at[i];
        node[i] = *advance(tree, follow(root, code[i], sets), strides.node);
    }

    while ((node[0] & node[1] & node[2] & node[3]) >= 0) {
        // Statements this short are predicated, so nothing branches and four loads are in flight.
#pragma unroll
        for (int i = 0; i < QUAD; ++i)
            if (node[i] >= 0) code[i] = advance(codes, plane_of(node[i]), strides.plane)[i];
#pragma unroll
        for (int i = 0; i < QUAD; ++i)
            if (node[i] >= 0) node[i] = *advance(tree, follow(node[i], code[i], sets), strides.node);
    }
#pragma unroll
    for (int i = 0; i < QUAD; ++i) leaf.at[i] = (Leaf)~node[i];
    return leaf;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS) walk(
    const Code* __restrict__ page, i64 n_tiles, int n_planes, const Node* __restrict__ nodes,
    const i64* __restrict__ node_start, const i64* __restrict__ set_start,
    const u32* __restrict__ set_words, int first_set_plane, int first_tree, int n_trees,
    Leaf* __restrict__ leaves, i64 leaves_stride, i64 first_row, int tiles_per_block,
    int trees_per_block, int trees_per_stage, const u32* __restrict__ stride_bytes)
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
    const Strides strides = {stride_bytes[0], stride_bytes[1]};
    const Code* codes = advance(tiles, tile * n_planes, strides.plane) + lane_row;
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
#pragma unroll 1
        for (int tree = stage + team / tiles_per_block; tree < stage_end; tree += tree_step) {
            const i64 root = node_start[tree];
            const Node* own = SHARED_NODES ? staged + (int)(root - first_node) : nodes + root;
            const i64 first_split = CATEGORICAL ? (root - tree) / 2 : 0;
            const Sets sets = {set_start + first_split, set_words, first_set_plane};
            *(Quad<Leaf>*)(output + (tree - first_tree) * leaves_stride) =
                walk_tree(own, codes, sets, strides);
        }
    }
}
