#include <tenon/extension.h>
#include <tenon/tenon.h>

// As it stands, this compiles. Each of the macros adds one mistake, and then it must not.

using namespace tenon;

#ifndef PARAMETERS
#define PARAMETERS \
  { "capacity", "scale" }
#endif
#ifndef IN_PLACE
#define IN_PLACE "src"
#endif
#ifndef CAPACITY
#define CAPACITY "capacity"
#endif
#ifndef PACKED
#define PACKED "src"
#endif
#ifndef SCALE_TYPE
#define SCALE_TYPE float
#endif
#ifndef OUTPUT
#define OUTPUT "dst"
#endif

struct Own {
  std::optional<int64_t> capacity{};
  SCALE_TYPE scale{};

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Own",
                                       .parameters = PARAMETERS,
                                       .inputs = {"src"},
                                       .outputs = {OUTPUT},
                                       .in_place = {IN_PLACE},
                                       .capacity = CAPACITY};

  static Outputs<TensorLayout> deduce(const Own& /*op*/, const Inputs<ConstTensorND>& in,
                                      const Outputs<LayoutHint>& /*hints*/) {
    return {in.src.layout};
  }
  static void reference(const KernelCall<Own>& /*call*/) {}
};

int main() {
  register_kernel<Own>(Backend::x86,
                       {.name = "own", .packing = {.dense = {PACKED}}, .run = Own::reference});
}
