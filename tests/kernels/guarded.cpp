#include "kernels/guarded.h"

#include <algorithm>
#include <bit>
#include <cstring>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace plumb::test {
namespace {

constexpr uint32_t signalling_nan = 0x7fa5a5a5;

bool is_untouched(const std::byte* block, size_t begin, size_t end) {
  constexpr auto pattern = std::bit_cast<std::array<std::byte, 4>>(signalling_nan);
  for (size_t offset = begin; offset < end; ++offset) {
    if (block[offset] != pattern[offset % pattern.size()]) return false;
  }
  return true;
}

}  // namespace

Guarded::Guarded(size_t bytes) : bytes_(bytes) {
  const int64_t words = ceil_div(static_cast<int64_t>(bytes + 2 * guard_bytes), 4);
  block_ = std::static_pointer_cast<std::byte>(host_memory()->allocate(words * 4));
  std::fill_n(reinterpret_cast<uint32_t*>(block_.get()), words, signalling_nan);
  ASAN_POISON_MEMORY_REGION(block_.get(), guard_bytes);
  ASAN_POISON_MEMORY_REGION(block_.get() + guard_bytes + bytes_, words * 4 - guard_bytes - bytes_);
}

Guarded::Guarded(const Tensor& contents) : Guarded(contents.type().bytes()) {
  contents.storage()->copy_to(data(), *host_memory());
}

Tensor Guarded::to_tensor(const TensorType& type) const {
  Tensor tensor = Tensor::empty(type);
  std::memcpy(tensor.storage()->data(), data(), type.bytes());
  return tensor;
}

bool Guarded::guards_intact() const {
  const size_t end = bytes_ + 2 * guard_bytes;
  ASAN_UNPOISON_MEMORY_REGION(block_.get(), end);
  return is_untouched(block_.get(), 0, guard_bytes) && is_untouched(block_.get(), end - guard_bytes, end);
}

}  // namespace plumb::test
