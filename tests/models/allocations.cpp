#include "models/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1  // NOLINT(bugprone-reserved-identifier): Clang does not define GCC's macro.
#endif
#endif

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)

namespace {

std::atomic<int64_t> count = 0;

void* counted(void* block) {
  ++count;
  return block;
}

}  // namespace

// Replacing these also catches operator new, which calls them, and the C libraries that bypass it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t items, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(size_t items, size_t bytes) noexcept { return counted(__libc_calloc(items, bytes)); }
void* realloc(void* block, size_t bytes) noexcept { return counted(__libc_realloc(block, bytes)); }
void* memalign(size_t alignment, size_t bytes) noexcept { return counted(__libc_memalign(alignment, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

std::optional<int64_t> plumb::allocation_count() { return count.load(); }

#else

std::optional<int64_t> plumb::allocation_count() { return std::nullopt; }

#endif
