// Sums of doubles that do not depend on the order of their terms.
//
// A sum is a long integer of LIMBS limbs, worth 2^32 times more each, the lowest 2^-150. A term is
// rounded to an integer of 31 to 62 bits at the two limbs that its own exponent picks, so a leaf
// of tiny terms loses nothing to a leaf of huge ones. From there on all arithmetic is exact.
//
// An accumulator is (WORDS, n_slots): for each leaf, the limbs of two sums, the number of rows,
// and the number of terms that were too large or not finite. Its words have 32 bits in shared
// memory, where only those have a native atomic add, and 64 in global memory.

#include "common.cuh"

constexpr int POSITIONS = 8;
constexpr int LIMBS = POSITIONS + 2;  // the last takes only carries, and so cannot overflow
constexpr int COUNT_WORD = 2 * LIMBS, FAULT_WORD = COUNT_WORD + 1;
static_assert(WORDS == FAULT_WORD + 1, "the host sizes accumulators by WORDS");

// Position 0 begins at 2^-120. That puts 2^-24 to 2^8, where most gradients lie, on one pair of
// limbs, with room above 1 for hundreds of terms between carries.
constexpr int LOWEST_EXPONENT = -120, UNIT_EXPONENT = LOWEST_EXPONENT - 30;

__device__ __forceinline__ double power_of_two(int exponent) {
    return __hiloint2double((1023 + exponent) << 20, 0);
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

// Adds a term to the sum whose lowest limb is word `first` of a slot with words `stride` apart.
template <typename Word, typename Index>
__device__ __forceinline__ void add_term(Word* slot, Index stride, int first, double term) {
    const int exponent = (__double2hiint(term) >> 20 & 0x7ff) - 1023;
    const int position = (exponent > LOWEST_EXPONENT ? exponent - LOWEST_EXPONENT : 0) >> 5;
    if (position >= POSITIONS) {
        add_to_word(slot + FAULT_WORD * stride, 1);
        return;
    }
    const i64 number = (i64)rint(term * power_of_two(-UNIT_EXPONENT - 32 * position));
    Word* limb = slot + (first + position) * stride;
    int owed = (int)above_limb(number);
    if ((int)number != 0) owed += add_to_word(limb, (int)number);
    do owed = add_to_word(limb += stride, owed);
    while (owed != 0);
}

// Returns a sum in global memory as a double, and clears it. How the sum is spread over its limbs
// depends on the order of the adds, so the carries are settled first: that form is unique.
__device__ __forceinline__ double take_sum(u64* lowest, i64 stride) {
    i64 limbs[LIMBS];
#pragma unroll
    for (int i = 0; i < LIMBS; ++i) limbs[i] = (i64)lowest[i * stride];
    i64 carry = 0;
    double total = 0;
#pragma unroll
    for (int i = 0; i < LIMBS; ++i) {
        lowest[i * stride] = 0;
        carry += limbs[i];
        total = (total + (int)carry) * power_of_two(-32);
        carry = above_limb(carry);
    }
    return (total + (double)carry) * power_of_two(UNIT_EXPONENT + 32 * LIMBS);
}
