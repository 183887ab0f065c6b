#include "verify/guarded.h"

#include <algorithm>
#include <cstring>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) static_cast<void>(address)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) static_cast<void>(address)
#endif

namespace plumb::verify {
namespace {

/// A NaN in both 16-bit formats. Two of them make a signalling float32 NaN.
constexpr auto nans = [] {
  std::array<uint16_t, 2048> values{};
  values.fill(0x7fa5);
  return values;
}();

}  // namespace

Guarded::Guarded(Memory& memory, size_t bytes, Tensor contents)
    : memory_(&memory),
      bytes_(bytes),
      contents_(std::move(contents)),
      block_(std::static_pointer_cast<std::byte>(memory.allocate(bytes + 2 * guard_bytes))) {
  static_assert(sizeof(nans) == guard_bytes);
}

void Guarded::fill() const {
  std::byte* block = block_.get();
  const size_t end = guard_bytes + bytes_;
  memory_->copy(block, nans.data(), guard_bytes);
  memory_->copy(block + end, nans.data(), guard_bytes);
  if (contents_.defined()) return contents_.storage()->copy_to(data(), *memory_);
  // By doubling, so that a large workspace never passes through the host.
  for (size_t filled = guard_bytes; filled < end; filled *= 2)
    memory_->copy(block + filled, block, std::min(filled, end - filled));
}

bool Guarded::guards_intact() const {
  return std::ranges::all_of(std::array{size_t{0}, guard_bytes + bytes_}, [&](size_t offset) {
    auto guard = nans;
    memory_->copy(guard.data(), block_.get() + offset, guard_bytes);
    return guard == nans;
  });
}

void Guarded::watch(bool watched) const {
  for (const std::byte* guard : {block_.get(), block_.get() + guard_bytes + bytes_}) {
    if (watched) {
      ASAN_POISON_MEMORY_REGION(guard, guard_bytes);
    } else {
      ASAN_UNPOISON_MEMORY_REGION(guard, guard_bytes);
    }
  }
}

Bench::Bench(Memory& memory, const NodeInputs& given, size_t workspace_bytes) : memory_(memory) {
  for (const Tensor& input : given.inputs) operands_.inputs.push_back(copy_of(input));
  for (const Value& output : given.node.outputs) operands_.outputs.push_back(add(output.bytes()));
  operands_.addend = copy_of(given.addend);
  operands_.gate = copy_of(given.gate);
  operands_.workspace = add(workspace_bytes);
}

void* Bench::add(size_t bytes, const Tensor& contents) {
  return buffers_.emplace_back(memory_, bytes, contents).data();
}

void* Bench::copy_of(const Tensor& tensor) {
  return tensor.defined() ? add(tensor.type().bytes(), tensor) : nullptr;
}

void Bench::fill() const {
  for (const Guarded& buffer : buffers_) buffer.fill();
}

void Bench::run(Device& device, const Device::Replay& replay) const {
  struct Watch {
    explicit Watch(const std::vector<Guarded>& all) : buffers(all) {
      for (const Guarded& buffer : buffers) buffer.watch(true);
    }
    ~Watch() {
      for (const Guarded& buffer : buffers) buffer.watch(false);
    }
    const std::vector<Guarded>& buffers;
  };
  fill();
  device.synchronize();
  const Watch watch(buffers_);
  replay();
  device.synchronize();
}

Tensor Bench::read(const void* address, const TensorType& type) const {
  if (address == nullptr) return {};
  Tensor tensor = Tensor::empty(type);
  memory_.copy(tensor.storage()->data(), address, type.bytes());
  return tensor;
}

bool Bench::holds(const void* address, const Tensor& tensor) const {
  // In pieces, since fresh memory for a whole copy would cost more than the comparison.
  const size_t bytes = tensor.type().bytes();
  std::vector<std::byte> piece(std::min(bytes, size_t{1} << 20));
  for (size_t first = 0; first < bytes; first += piece.size()) {
    const size_t count = std::min(piece.size(), bytes - first);
    memory_.copy(piece.data(), static_cast<const std::byte*>(address) + first, count);
    if (std::memcmp(piece.data(), static_cast<const std::byte*>(tensor.storage()->data()) + first, count) !=
        0)
      return false;
  }
  return true;
}

bool Bench::guards_intact() const { return std::ranges::all_of(buffers_, &Guarded::guards_intact); }

}  // namespace plumb::verify
