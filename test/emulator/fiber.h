#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#define TENON_EMULATOR_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TENON_EMULATOR_ASAN 1
#endif
#endif
#ifdef TENON_EMULATOR_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

namespace emulator {

/// A stack on which `body`, which never returns, runs between `resume` and `suspend`.
/// It is never destroyed: that would unwind through a kernel.
class Fiber {
 public:
  explicit Fiber(void (*body)())
      : memory_(new std::byte[kStackBytes]),
        stack_{memory_, kStackBytes},
        own_(std::allocator_arg, Allocator{memory_}, [this, body](boost::context::fiber&& caller) {
          arrive(nullptr, &caller_stack_);
          caller_ = std::move(caller);
          body();
          return std::move(caller_);
        }) {}

  void resume() {
    void* const fake_stack = leave(stack_);
    own_ = std::move(own_).resume();
    arrive(fake_stack, nullptr);
  }

  void suspend() {
    void* const fake_stack = leave(caller_stack_);
    caller_ = std::move(caller_).resume();
    arrive(fake_stack, &caller_stack_);
  }

 private:
  static constexpr size_t kStackBytes = 128 << 10;

  struct Stack {
    const void* bottom = nullptr;
    size_t size = 0;
  };

  struct Allocator {
    std::byte* memory;

    boost::context::stack_context allocate() const {
      // Stagger the tops, or every fiber's frames compete for the same few cache sets.
      static size_t made = 0;
      boost::context::stack_context context;
      context.size = kStackBytes - made++ % 61 * 256;
      context.sp = memory + context.size;
      return context;
    }
    void deallocate(boost::context::stack_context& /*context*/) const {}
  };

  // ASan has to be told about each change of stack.
  static void* leave([[maybe_unused]] Stack to) {
    void* fake_stack = nullptr;
#ifdef TENON_EMULATOR_ASAN
    __sanitizer_start_switch_fiber(&fake_stack, to.bottom, to.size);
#endif
    return fake_stack;
  }

  static void arrive([[maybe_unused]] void* fake_stack, [[maybe_unused]] Stack* from) {
#ifdef TENON_EMULATOR_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, from != nullptr ? &from->bottom : nullptr,
                                    from != nullptr ? &from->size : nullptr);
#endif
  }

  std::byte* memory_;
  Stack stack_, caller_stack_;
  boost::context::fiber own_, caller_;
};

}  // namespace emulator
