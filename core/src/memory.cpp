#include "plumb/core/memory.h"

#include <cstdlib>
#include <cstring>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plumb/core/error.h"

namespace plumb {
namespace {

class HostMemory final : public Memory {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    constexpr size_t huge_page = size_t{2} << 20;
    // Linux would promise more than the machine has, and kill the process once it is touched.
    static const size_t installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    const bool large = bytes >= huge_page;
    void* block = nullptr;
    if (bytes > installed || posix_memalign(&block, large ? huge_page : alignment, bytes) != 0) {
      throw Error(fmt::format("out of memory: {} MiB were needed in one block, and the machine has {} MiB",
                              bytes >> 20, installed >> 20));
    }
#ifdef MADV_HUGEPAGE
    // Kernels stride across many small pages at once, more than the TLB holds.
    if (large) madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return {block, std::free};
  }

  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
};

}  // namespace

const std::shared_ptr<Memory>& host_memory() {
  static const std::shared_ptr<Memory> memory = std::make_shared<HostMemory>();
  return memory;
}

Storage::Storage(std::shared_ptr<Memory> memory, size_t bytes)
    : memory_(std::move(memory)), block_(memory_->allocate(bytes)), bytes_(bytes) {}

Storage::Storage(std::shared_ptr<Memory> memory, size_t bytes, std::shared_ptr<void> block)
    : memory_(std::move(memory)), block_(std::move(block)), bytes_(bytes) {}

void Storage::move_to(const std::shared_ptr<Memory>& memory) {
  if (memory == memory_) return;
  std::shared_ptr<void> block = memory->allocate(bytes_);
  copy_to(block.get(), *memory);
  block_ = std::move(block);
  memory_ = memory;
}

void Storage::copy_to(void* address, Memory& memory) const {
  if (!on_host() && &memory != memory_.get() && &memory != host_memory().get()) {
    // Two devices' queues are not ordered with each other, but each is with the host.
    const Storage staged(host_memory(), bytes_);
    memory_->copy(staged.data(), data(), bytes_);
    memory.copy(address, staged.data(), bytes_);
    return;
  }
  // Only a device knows how to reach its own memory.
  (on_host() ? memory : *memory_).copy(address, data(), bytes_);
}

}  // namespace plumb
