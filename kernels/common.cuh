// Integer types, and the unit of work of most kernels: four adjacent rows.
//
// The host puts a kernel's element types (Code, Leaf, ...) and its switches (in capitals) in front
// of the text, and inlines the headers. NVRTC has no standard library, so none is used.

typedef long long i64;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int QUAD = 4;

// Aligned so that it moves in one instruction, or in two for eight-byte types.
template <typename T>
struct alignas(sizeof(T) < 4 ? QUAD * sizeof(T) : 16) Quad {
    T at[QUAD];
};

template <typename T>
__device__ __forceinline__ T least(T a, T b) {
    return a < b ? a : b;
}

// Whether the first `count` elements at `address` are a whole, aligned quad.
template <typename T>
__device__ __forceinline__ bool is_wide(const T* address, int count) {
    return count == QUAD && (u64)address % alignof(Quad<T>) == 0;
}

// Reads `count` elements; the rest of the quad is zero.
template <typename T>
__device__ __forceinline__ Quad<T> load_quad(const T* address, int count, bool wide) {
    if (wide) return *(const Quad<T>*)address;
    Quad<T> quad;
#pragma unroll
    for (int i = 0; i < QUAD; ++i) quad.at[i] = i < count ? address[i] : T(0);
    return quad;
}

template <typename T>
__device__ __forceinline__ Quad<T> load_quad(const T* address, int count) {
    return load_quad(address, count, is_wide(address, count));
}

template <typename T>
__device__ __forceinline__ void store_quad(T* address, const Quad<T>& quad, int count, bool wide) {
    if (wide) {
        *(Quad<T>*)address = quad;
        return;
    }
#pragma unroll
    for (int i = 0; i < QUAD; ++i)
        if (i < count) address[i] = quad.at[i];
}
