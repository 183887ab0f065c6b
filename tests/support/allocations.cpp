#include "support/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <link.h>
#include <new>
#include <span>
#include <string_view>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1  // NOLINT(bugprone-reserved-identifier): Clang does not define GCC's macro.
#endif
#endif

namespace {

std::atomic<int64_t> count = 0;

void* counted(void* block) {
  ++count;
  return block;
}

}  // namespace

int64_t plumb::test::allocation_count() { return count; }

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)

namespace {

/// OpenBLAS's AVX-512 kernels for small products call malloc for a ragged edge, which Plumb cannot prevent.
struct BlasCode {
  uintptr_t begin = 0, end = 0;
};

const BlasCode blas_code = [] {
  BlasCode code;
  const auto note = [](dl_phdr_info* library, size_t /*bytes*/, void* found) {
    if (std::string_view(library->dlpi_name).find("libopenblas") == std::string_view::npos) return 0;
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const uintptr_t begin = library->dlpi_addr + segment.p_vaddr;
      if ((segment.p_flags & PF_X) != 0) *static_cast<BlasCode*>(found) = {begin, begin + segment.p_memsz};
    }
    return 1;
  };
  dl_iterate_phdr(note, &code);
  return code;
}();

}  // namespace

// Replacing these also catches operator new, which calls them, and the C libraries that bypass it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t items, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  const bool is_for_blas = caller >= blas_code.begin && caller < blas_code.end;
  return is_for_blas ? __libc_malloc(bytes) : counted(__libc_malloc(bytes));
}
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

#else

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return counted(std::malloc(bytes > 0 ? bytes : 1));
}

void* operator new(size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

#endif
