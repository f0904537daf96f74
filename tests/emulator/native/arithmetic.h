// CUDA's mathematical functions, and its bit and conversion intrinsics.
#pragma once

#define UNARY(name)                                                \
  inline double name(double x) { return __builtin_##name(x); }     \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  inline float name##f(float x) { return __builtin_##name##f(x); }
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sqrt) UNARY(cbrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(nearbyint)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
#undef UNARY

#define BINARY(name, Second, SecondOfFloat)                                          \
  inline double name(double x, Second y) { return __builtin_##name(x, y); }          \
  inline float name(float x, SecondOfFloat y) { return __builtin_##name##f(x, y); }  \
  inline float name##f(float x, SecondOfFloat y) { return __builtin_##name##f(x, y); }
BINARY(pow, double, float) BINARY(fmin, double, float) BINARY(fmax, double, float)
BINARY(fmod, double, float) BINARY(hypot, double, float) BINARY(atan2, double, float)
BINARY(copysign, double, float) BINARY(nextafter, double, float)
BINARY(ldexp, int, int) BINARY(scalbn, int, int) BINARY(frexp, int*, int*)
#undef BINARY

inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int ilogb(double x) { return __builtin_ilogb(x); }
template <class T> inline bool isnan(T x) { return __builtin_isnan(x); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(x); }
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> inline bool signbit(T x) { return __builtin_signbit(x); }
template <class T> inline T abs(T x) { return x <= 0 ? 0 - x : x; }
inline long long llabs(long long x) { return abs(x); }
template <class A, class B> inline auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> inline auto max(A a, B b) { return b > a || a != a ? +b : +a; }
inline void* memcpy(void* to, const void* from, size_t size) {
  return __builtin_memcpy(to, from, size);
}

#define ROUNDED(name, operation)                                            \
  inline double __d##name##_rn(double x, double y) { return x operation y; } \
  inline float __f##name##_rn(float x, float y) { return x operation y; }
ROUNDED(add, +) ROUNDED(sub, -) ROUNDED(mul, *) ROUNDED(div, /)
#undef ROUNDED
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
inline double __drcp_rn(double x) { return 1 / x; }

#define BITS(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
BITS(__float_as_int, int, float) BITS(__float_as_uint, unsigned, float)
BITS(__int_as_float, float, int) BITS(__uint_as_float, float, unsigned)
BITS(__double_as_longlong, long long, double) BITS(__longlong_as_double, double, long long)
#undef BITS
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

namespace emulator {

// The device clamps where the host's conversion is undefined. NaN gives 0 from float to 32 bits,
// and otherwise the sign bit alone.
template <class To, class From>
inline To saturate(From x) {
  constexpr To sign_bit = To(1ull << (8 * sizeof(To) - 1));
  constexpr To lowest = sign_bit < 0 ? sign_bit : 0, highest = ~lowest;
  if (x != x) return sizeof(From) == 4 && sizeof(To) == 4 ? 0 : sign_bit;
  return x <= From(lowest) ? lowest : x >= From(highest) ? highest : To(x);
}

}  // namespace emulator

#define TO_INTEGER(From, name, To)                                                         \
  inline To __##From##2##name##_rn(From x) { return emulator::saturate<To>(rint(x)); }     \
  inline To __##From##2##name##_rz(From x) { return emulator::saturate<To>(x); }           \
  inline To __##From##2##name##_rd(From x) { return emulator::saturate<To>(floor(x)); }    \
  inline To __##From##2##name##_ru(From x) { return emulator::saturate<To>(ceil(x)); }     \
  inline From __##name##2##From##_rn(To x) { return x; }
#define TO_INTEGERS(From)                                    \
  TO_INTEGER(From, int, int) TO_INTEGER(From, uint, unsigned) \
  TO_INTEGER(From, ll, long long) TO_INTEGER(From, ull, unsigned long long)
TO_INTEGERS(float) TO_INTEGERS(double)
#undef TO_INTEGERS
#undef TO_INTEGER
inline long long llrint(double x) { return __double2ll_rn(x); }
inline float __double2float_rn(double x) { return x; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) >> by % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = 1ull * high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
