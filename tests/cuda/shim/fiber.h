#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace plumb::test::shim {

/// A stack to run on. Switching makes no system call, and AddressSanitizer is told of it.
class Fiber {
 public:
  /// Stands for the stack that first switches to another.
  Fiber() = default;
  /// The first switch to it calls `body`, which must not return.
  explicit Fiber(void (*body)());
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Call it on the running fiber. Returns when another switches back.
  void switch_to(Fiber& next);

 private:
  static void begin();
  static void arrive(void* fake_stack);
  [[noreturn]] void enter();

  /// Null once it has been called.
  void (*body_)() = nullptr;
  std::unique_ptr<std::byte[]> stack_;
  const void* bottom_ = nullptr;
  size_t bytes_ = 0;
  std::array<void*, 5> resume_point_{};
};

}  // namespace plumb::test::shim
