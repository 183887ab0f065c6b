#include "cuda/gpu_memory.h"

#include <algorithm>
#include <cstring>
#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb::cuda {

UseGpu::UseGpu(int index) noexcept {
  // The index was checked when the device was opened. Any other error lasts, and the next call reports it.
  runtime().cudaGetDevice(&previous_);
  runtime().cudaSetDevice(index);
  // Selecting a GPU makes a context on it, and a caller who never chose one has not asked for one on GPU 0.
  if (previous_ == 0) previous_ = index;
}

UseGpu::~UseGpu() { runtime().cudaSetDevice(previous_); }

std::shared_ptr<GpuMemory> GpuMemory::of(int index) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<GpuMemory>> known;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<GpuMemory> memory = known[index].lock();
  if (!memory) known[index] = memory = std::make_shared<GpuMemory>(index);
  return memory;
}

GpuMemory::GpuMemory(int index) : index_(index) {
  const UseGpu gpu(index_);
  stream_ =
      make_handle(runtime().cudaStreamCreateWithFlags, runtime().cudaStreamDestroy, cudaStreamNonBlocking);
}

size_t GpuMemory::free_bytes() const {
  const UseGpu gpu(index_);
  size_t free = 0;
  size_t total = 0;
  check(runtime().cudaMemGetInfo(&free, &total));
  return free;
}

size_t GpuMemory::peak_bytes() {
  const std::scoped_lock lock(turn_);
  return peak_bytes_;
}

std::shared_ptr<void> GpuMemory::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::scoped_lock lock(turn_);
  const UseGpu gpu(index_);
  void* block = nullptr;
  const cudaError_t status = runtime().cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    runtime().cudaGetLastError();
    throw Error(fmt::format("out of memory on GPU {}: {} MiB were needed in one block, and {} MiB are free",
                            index_, (bytes + 0xfffff) >> 20, free_bytes() >> 20));
  }
  check(status);
  const void* end = static_cast<std::byte*>(block) + bytes;
  blocks_[end] = block;
  held_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  return {block, [self = shared_from_this(), end, bytes](void* address) {
            const std::scoped_lock held(self->turn_);
            self->blocks_.erase(end);
            self->held_bytes_ -= bytes;
            const UseGpu owner(self->index_);
            // Work that is still queued may use the block.
            runtime().cudaStreamSynchronize(self->stream());
            runtime().cudaFree(address);
          }};
}

bool GpuMemory::holds(const void* address) const {
  const auto block = blocks_.upper_bound(address);
  return block != blocks_.end() && std::less_equal{}(block->second, address);
}

void GpuMemory::copy(void* to, const void* from, size_t bytes) {
  const std::scoped_lock lock(turn_);
  const UseGpu gpu(index_);
  if (!holds(from)) return upload(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  check(runtime().cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  if (!holds(to)) check(runtime().cudaStreamSynchronize(stream()));
}

void GpuMemory::copy_foreign(void* to, const void* from, size_t bytes) {
  const std::scoped_lock lock(turn_);
  const UseGpu gpu(index_);
  check(runtime().cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  check(runtime().cudaStreamSynchronize(stream()));
}

void GpuMemory::upload(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t staging_bytes = size_t{4} << 20;
  for (size_t done = 0; done < bytes; done += staging_bytes) {
    Staging& staging = staging_[uploads_++ % staging_.size()];
    if (!staging.copied) {
      staging.pinned = make_handle(runtime().cudaMallocHost, runtime().cudaFreeHost, staging_bytes);
      staging.copied =
          make_handle(runtime().cudaEventCreateWithFlags, runtime().cudaEventDestroy, cudaEventDisableTiming);
    }
    check(runtime().cudaEventSynchronize(staging.copied.get()));
    const size_t piece = std::min(staging_bytes, bytes - done);
    std::memcpy(staging.pinned.get(), from + done, piece);
    check(
        runtime().cudaMemcpyAsync(to + done, staging.pinned.get(), piece, cudaMemcpyHostToDevice, stream()));
    check(runtime().cudaEventRecord(staging.copied.get(), stream()));
  }
}

}  // namespace plumb::cuda
