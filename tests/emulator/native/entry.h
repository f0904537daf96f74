// Exports one kernel under a fixed name, with a description of its parameters.
#pragma once

namespace emulator {

// Mirrored by `Parameter` in arguments.py. `kind` is NumPy's letter, or 'V' for any other type.
struct Parameter {
  char kind;
  unsigned size;
  bool is_const = false, is_pointer = false;
};

template <class T> constexpr Parameter kParameter = {'V', sizeof(T)};
template <> constexpr Parameter kParameter<void> = {'V', 0};
template <class T> constexpr Parameter kParameter<volatile T> = kParameter<T>;
template <class T> constexpr Parameter kParameter<const volatile T> = kParameter<const T>;
template <class T>
constexpr Parameter kParameter<const T> = {kParameter<T>.kind, kParameter<T>.size, true};
template <class T>
constexpr Parameter kParameter<T*> = {kParameter<T>.kind, kParameter<T>.size,
                                      kParameter<T>.is_const, true};
#define KIND(T, kind) template <> constexpr Parameter kParameter<T> = {kind, sizeof(T)};
#define INTEGER(T) KIND(signed T, 'i') KIND(unsigned T, 'u')
KIND(bool, 'b') KIND(float, 'f') KIND(double, 'f')
INTEGER(char) INTEGER(short) INTEGER(int) INTEGER(long) INTEGER(long long)
#undef INTEGER
#undef KIND

template <unsigned... i> struct Indices {};

template <class Function> struct Signature;
template <class... P>
struct Signature<void (*)(P...)> {
  static constexpr Parameter parameters[] = {kParameter<P>..., {}};

  template <void (*kernel)(P...), unsigned... i>
  __attribute__((no_sanitize_thread)) static void call(void** arguments, Indices<i...>) {
    kernel(*static_cast<P*>(arguments[i])...);
  }
  template <void (*kernel)(P...)>
  static void call(void** arguments) {
    call<kernel>(arguments, Indices<__integer_pack(sizeof...(P))...>());
  }
};

}  // namespace emulator

#define EXPORTED extern "C" __attribute__((externally_visible, visibility("default")))
#define EXPORT_KERNEL(...)                                                      \
  using KernelSignature = emulator::Signature<decltype(&__VA_ARGS__)>;          \
  EXPORTED void emulated_entry(void** arguments) {                              \
    KernelSignature::call<&__VA_ARGS__>(arguments);                             \
  }                                                                             \
  EXPORTED const emulator::Parameter* emulated_parameters() {                   \
    return KernelSignature::parameters;                                         \
  }
