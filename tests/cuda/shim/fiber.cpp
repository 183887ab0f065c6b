#include "cuda/shim/fiber.h"

#include <cstdlib>
#include <sanitizer/asan_interface.h>
#include <ucontext.h>
#include <utility>

namespace plumb::test::shim {
namespace {

/// Not a power of two, or the tops of all stacks would compete for the same cache lines.
constexpr size_t stack_bytes = (size_t{96} << 10) + 320;

Fiber* leaving = nullptr;
Fiber* entering = nullptr;

}  // namespace

Fiber::Fiber(void (*body)())
    : body_(body),
      stack_(std::make_unique_for_overwrite<std::byte[]>(stack_bytes)),
      bottom_(stack_.get()),
      bytes_(stack_bytes) {}

Fiber::~Fiber() {
  if (stack_) ASAN_UNPOISON_MEMORY_REGION(stack_.get(), stack_bytes);
}

void Fiber::arrive([[maybe_unused]] void* fake_stack) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(fake_stack, &leaving->bottom_, &leaving->bytes_);
#endif
}

void Fiber::begin() {
  arrive(nullptr);
  std::exchange(entering->body_, nullptr)();
}

// Uninstrumented, or the sanitizer would clear the guards of a stack that is only suspended.
[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::enter() {
  if (body_ == nullptr) __builtin_longjmp(resume_point_.data(), 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = stack_bytes};
  makecontext(&context, begin, 0);
  setcontext(&context);
  std::abort();
}

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::switch_to(Fiber& next) {
  leaving = this;
  entering = &next;
  void* fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.bytes_);
#endif
  // The compiler's own jumps save three registers, where swapcontext asks the kernel for the signal mask.
  if (__builtin_setjmp(resume_point_.data()) == 0) next.enter();
  arrive(fake_stack);
}

}  // namespace plumb::test::shim
