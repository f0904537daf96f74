// Sums of doubles that do not depend on the order of their terms.
//
// A sum is a long integer whose limbs are worth 2^32 times more each. A term is rounded to an
// integer of 31 to 62 bits at the two limbs that its own exponent picks, so a leaf of tiny terms
// loses nothing to a leaf of huge ones. From there on all arithmetic is exact.
//
// Limbs for every double would not fit in shared memory, so a sum has two parts. The near part
// takes terms from 2^-56 to 2^72: nearly all. The far part, in global memory, takes the rest.
//
// An accumulator is (ALL_WORDS, n_slots). The first WORDS of a leaf are the near limbs of two sums,
// the number of rows, and the number of far terms. A block keeps those in shared memory, as words
// of 32 bits, which alone have a native atomic add there. Then come the number of terms that were
// not finite, and the far limbs. Words in global memory have 64 bits.

#include "common.cuh"

// A term's position is the lower of its two limbs. One begins at 2^-24, which puts most gradients
// on one pair of limbs, with room above 1 for hundreds of terms between carries.
constexpr int NEAR_EXPONENT = -56, NEAR_POSITIONS = 4;
constexpr int FAR_EXPONENT = -984, FAR_POSITIONS = 63;
constexpr int FRACTION_BITS = 30;  // that the smallest term of a position keeps

constexpr int NEAR_LIMBS = NEAR_POSITIONS + 2;  // the last takes only carries, and cannot overflow
constexpr int FAR_LIMBS = FAR_POSITIONS + 1;
constexpr int COUNT_WORD = 2 * NEAR_LIMBS, FAR_COUNT_WORD = COUNT_WORD + 1;
constexpr int FAULT_WORD = WORDS, FAR_WORD = FAULT_WORD + 1;
static_assert(WORDS == FAR_COUNT_WORD + 1 && ALL_WORDS == FAR_WORD + 2 * FAR_LIMBS,
              "the host sizes accumulators by these");

__device__ __forceinline__ double power_of_two(int exponent) {
    return __hiloint2double((1023 + exponent) << 20, 0);
}

__device__ __forceinline__ int exponent_of(double term) {
    return (__double2hiint(term) >> 20 & 0x7ff) - 1023;
}

// A term as a whole number of the units of the position that begins at 2^exponent.
__device__ __forceinline__ i64 in_units(double term, int exponent) {
    return (i64)rint(term * power_of_two(FRACTION_BITS - exponent));
}

// What is left of a number above its lowest limb, when that limb is read as signed.
__device__ __forceinline__ i64 above_limb(i64 number) {
    return (number + 0x80000000ll) >> 32;
}

// Adds to a word, and returns the carry that the next limb is owed.
__device__ __forceinline__ int add_to_word(int* word, int amount) {
    return (int)above_limb((i64)(int)atomicAdd((u32*)word, (u32)amount) + amount);
}

__device__ __forceinline__ int add_to_word(u64* word, int amount) {
    atomicAdd(word, (u64)(i64)amount);
    return 0;
}

template <typename Word, typename Index>
__device__ __forceinline__ void add_to_limbs(Word* limb, Index stride, i64 number) {
    int owed = (int)above_limb(number);
    if ((int)number != 0) owed += add_to_word(limb, (int)number);
    do owed = add_to_word(limb += stride, owed);
    while (owed != 0);
}

// NEAR_POSITIONS or more for a term that is far, zero or not finite.
__device__ __forceinline__ u32 near_position(double term) {
    return (u32)(exponent_of(term) - NEAR_EXPONENT) / 32;
}

// Adds a term to sum 0 or 1 of a slot with words `stride` apart.
template <typename Word, typename Index>
__device__ __forceinline__ void add_near(Word* slot, Index stride, int sum, double term) {
    const int position = (int)near_position(term);
    add_to_limbs(slot + (sum * NEAR_LIMBS + position) * stride, stride,
                 in_units(term, NEAR_EXPONENT + 32 * position));
}

__device__ __forceinline__ void add_far(u64* slot, i64 stride, int sum, double term) {
    const int exponent = exponent_of(term);
    const int position = (exponent > FAR_EXPONENT ? exponent - FAR_EXPONENT : 0) >> 5;
    if (exponent > 1023)
        add_to_word(slot + FAULT_WORD * stride, 1);
    else
        add_to_limbs(slot + (FAR_WORD + sum * FAR_LIMBS + position) * stride, stride,
                     in_units(term, FAR_EXPONENT + 32 * position));
}

// Returns a part of a sum in global memory as a double, and clears it. How it is spread over its
// limbs depends on the order of the adds, so the carries are settled first: that form is unique.
template <int LIMBS, int EXPONENT>
__device__ __forceinline__ double take_part(u64* lowest, i64 stride) {
    constexpr int UNIT = EXPONENT - FRACTION_BITS;
    i64 carry = 0;
    double total = 0;
#pragma unroll 8
    for (int i = 0; i < LIMBS - 1; ++i) {
        carry += (i64)lowest[i * stride];
        total += (int)carry * power_of_two(UNIT + 32 * i);
        carry = above_limb(carry);
    }
    carry += (i64)lowest[(LIMBS - 1) * stride];
#pragma unroll 8
    for (int i = 0; i < LIMBS; ++i) lowest[i * stride] = 0;
    return total + (double)carry * power_of_two(UNIT + 32 * (LIMBS - 1));
}

__device__ __forceinline__ double take_sum(u64* slot, i64 stride, int sum, bool has_far) {
    const double total =
        take_part<NEAR_LIMBS, NEAR_EXPONENT>(slot + sum * NEAR_LIMBS * stride, stride);
    if (!has_far) return total;
    return total
           + take_part<FAR_LIMBS, FAR_EXPONENT>(slot + (FAR_WORD + sum * FAR_LIMBS) * stride, stride);
}
