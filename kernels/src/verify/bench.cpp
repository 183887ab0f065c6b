#include "verify/bench.h"

#include <algorithm>
#include <cstring>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace plumb::verify {
namespace {

constexpr size_t guard_bytes = 4096;
/// Small enough to stay in the cache while it is looked at.
constexpr size_t piece_bytes = size_t{1} << 19;

/// A NaN in both 16-bit formats. Two of them make a signalling float32 NaN.
const std::vector<uint16_t>& nans() {
  static const std::vector<uint16_t> values(32768, 0x7fa5);
  return values;
}

/// An odd number of bytes would put the NaNs of the workspace's second guard out of step.
size_t even(size_t bytes) { return bytes + bytes % 2; }

}  // namespace

std::byte* Bench::Slab::reserve(Memory& memory, size_t needed) {
  if (needed > bytes) {
    *this = {};
    const size_t size = std::max(needed, piece_bytes);
    *this = {memory.allocate(size), size};
  }
  return static_cast<std::byte*>(block.get());
}

void Bench::load(const NodeInputs& given) {
  regions_.clear();
  size_t end = 0;
  const auto add = [&](size_t bytes, const Tensor& contents, bool is_written) {
    regions_.push_back({end + guard_bytes, bytes, contents, is_written});
    end = round_up(static_cast<int64_t>(end + bytes + 2 * guard_bytes), Memory::alignment);
  };
  const Tensors& read = given.inputs;
  for (int index = 0; index < std::ssize(read); ++index) {
    if (read[index].defined()) add(read[index].type().bytes(), read[index], given.node.writes(index));
  }
  for (const Value& output : given.node.outputs) add(output.bytes(), {}, true);
  used_bytes_ = end + 2 * guard_bytes;
  slab_.reserve(memory_, used_bytes_);

  auto region = regions_.begin();
  operands_ = {};
  for (const Tensor& tensor : read)
    operands_.inputs.push_back(tensor.defined() ? start() + region++->offset : nullptr);
  for (size_t index = 0; index < given.node.inputs.size(); ++index)
    operands_.inputs[index] = given.node.inputs[index].within(operands_.inputs[index]);
  while (region != regions_.end()) operands_.outputs.push_back(start() + region++->offset);
  is_intact_ = false;
  operands(0);
}

const Operands& Bench::operands(size_t workspace_bytes) {
  operands_.workspace = workspace_.reserve(memory_, even(workspace_bytes) + 2 * guard_bytes) + guard_bytes;
  workspace_bytes_ = even(workspace_bytes);
  return operands_;
}

void Bench::fill_with_nans(std::byte* address, size_t bytes) {
  const size_t seed = sizeof(uint16_t) * nans().size();
  memory_.copy(address, nans().data(), std::min(seed, bytes));
  // By doubling, so that a large workspace never passes through the host.
  for (size_t filled = seed; filled < bytes; filled *= 2)
    memory_.copy(address + filled, address, std::min(filled, bytes - filled));
}

void Bench::fill() {
  // All that is not about to be given values.
  size_t blank = 0;
  for (const Region& region : regions_) {
    if (!region.contents.defined() || region.bytes < piece_bytes) continue;
    fill_with_nans(start() + blank, region.offset - blank);
    blank = region.offset + region.bytes - region.bytes % 2;
  }
  fill_with_nans(start() + blank, used_bytes_ - blank);
  for (const Region& region : regions_) {
    if (region.contents.defined()) region.contents.storage()->copy_to(start() + region.offset, memory_);
  }
  fill_with_nans(static_cast<std::byte*>(operands_.workspace) - guard_bytes,
                 workspace_bytes_ + 2 * guard_bytes);
  is_intact_ = true;
  has_snapshot_ = false;
}

std::vector<std::byte*> Bench::guards() const {
  auto* workspace = static_cast<std::byte*>(operands_.workspace);
  std::vector<std::byte*> all{workspace - guard_bytes, workspace + workspace_bytes_};
  for (const Region& region : regions_)
    all.insert(all.end(), {start() + region.offset - guard_bytes, start() + region.offset + region.bytes});
  return all;
}

void Bench::run(Device& device, const Device::Replay& replay) {
  if (!is_intact_) {
    fill();
  } else {
    for (const Region& region : regions_) {
      if (!region.is_written) continue;
      if (region.contents.defined()) {
        region.contents.storage()->copy_to(start() + region.offset, memory_);
      } else {
        fill_with_nans(start() + region.offset, region.bytes);
      }
    }
    fill_with_nans(static_cast<std::byte*>(operands_.workspace) - guard_bytes,
                   workspace_bytes_ + 2 * guard_bytes);
  }
  has_snapshot_ = false;
#ifdef __SANITIZE_ADDRESS__
  // AddressSanitizer then stops at any touch of a guard.
  device.synchronize();
  for (std::byte* guard : guards()) ASAN_POISON_MEMORY_REGION(guard, guard_bytes);
  const std::unique_ptr<Bench, void (*)(Bench*)> watch(this, [](Bench* bench) {
    for (std::byte* guard : bench->guards()) ASAN_UNPOISON_MEMORY_REGION(guard, guard_bytes);
  });
#endif
  replay();
  device.synchronize();
}

void Bench::read(const void* address, size_t bytes, const Visit& visit) {
  const auto* first = static_cast<const std::byte*>(address);
  on_host_.resize(piece_bytes);
  if (used_bytes_ <= piece_bytes) {
    if (!std::exchange(has_snapshot_, true)) memory_.copy(on_host_.data(), start(), used_bytes_);
    return visit(0, std::span(on_host_).subspan(first - start(), bytes));
  }
  for (size_t offset = 0; offset < bytes; offset += piece_bytes) {
    const std::span piece = std::span(on_host_).first(std::min(piece_bytes, bytes - offset));
    memory_.copy(piece.data(), first + offset, piece.size());
    visit(offset, piece);
  }
}

Tensor Bench::read(const void* address, const TensorType& type) {
  Tensor tensor = Tensor::empty(type);
  read(address, type.bytes(),
       [to = static_cast<std::byte*>(tensor.storage()->data())](size_t offset, auto piece) {
         std::ranges::copy(piece, to + offset);
       });
  return tensor;
}

bool Bench::holds(const void* address, const Tensor& tensor) {
  const auto* expected = static_cast<const std::byte*>(tensor.storage()->data());
  bool same = true;
  read(address, tensor.type().bytes(), [&](size_t offset, std::span<const std::byte> piece) {
    same = same && std::memcmp(piece.data(), expected + offset, piece.size()) == 0;
  });
  return same;
}

bool Bench::guards_intact() {
  std::vector<std::byte*> all = guards();
  // The workspace's are brought into the slab, to be read with it.
  for (size_t index = 0; index < 2; ++index) {
    std::byte* const copy = start() + used_bytes_ - (index + 1) * guard_bytes;
    memory_.copy(copy, std::exchange(all[index], copy), guard_bytes);
  }
  has_snapshot_ = false;
  bool intact = true;
  for (const std::byte* guard : all) {
    const auto* expected = reinterpret_cast<const std::byte*>(nans().data()) + (guard - start()) % 2;
    read(guard, guard_bytes, [&](size_t /*offset*/, std::span<const std::byte> piece) {
      intact = intact && std::memcmp(piece.data(), expected, guard_bytes) == 0;
    });
  }
  return intact;
}

}  // namespace plumb::verify
