#pragma once

#include <array>
#include <map>
#include <mutex>

#include "cuda/handle.h"
#include "plumb/core/memory.h"

namespace plumb::cuda {

/// While it lives, this thread's CUDA calls go to one GPU. The caller's choice is put back afterwards.
class UseGpu {
 public:
  explicit UseGpu(int index) noexcept;
  ~UseGpu();
  UseGpu(const UseGpu&) = delete;
  UseGpu& operator=(const UseGpu&) = delete;

 private:
  int previous_ = 0;
};

/// One GPU's memory, with the one stream that orders all work on it. Tensors keep it alive.
class GpuMemory final : public Memory, public std::enable_shared_from_this<GpuMemory> {
 public:
  /// Devices on the same GPU share it, so that a tensor passes between them in order and without a copy.
  static std::shared_ptr<GpuMemory> of(int index);
  explicit GpuMemory(int index);

  std::shared_ptr<void> allocate(size_t bytes) override;
  /// Only a copy to the host waits for the GPU. One from the host goes through pinned buffers, which lets the
  /// host prepare the next batches while the GPU works.
  void copy(void* to, const void* from, size_t bytes) override;
  void copy_foreign(void* to, const void* from, size_t bytes) override;
  std::optional<int> gpu_index() const override { return index_; }

  int index() const { return index_; }
  cudaStream_t stream() const { return stream_.get(); }
  /// Held while enqueueing: another thread's work must not land inside a capture.
  std::recursive_mutex& turn() { return turn_; }
  size_t free_bytes() const;
  /// The most that its blocks have taken at once.
  size_t peak_bytes();

 private:
  struct Staging {
    Handle<void*> pinned;
    Handle<cudaEvent_t> copied;
  };

  bool holds(const void* address) const;
  void upload(std::byte* to, const std::byte* from, size_t bytes);

  int index_;
  Handle<cudaStream_t> stream_;
  std::recursive_mutex turn_;
  /// The start of each block, by its end.
  std::map<const void*, const void*> blocks_;
  size_t held_bytes_ = 0;
  size_t peak_bytes_ = 0;
  std::array<Staging, 16> staging_;
  size_t uploads_ = 0;
};

}  // namespace plumb::cuda
