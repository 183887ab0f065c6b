#pragma once

#include <cstdint>
#include <optional>

namespace plumb {

/// How often any thread of this program has asked the heap for memory, through malloc and its kin or through
/// operator new. Nothing where that cannot be counted: under AddressSanitizer, or without the GNU C library.
std::optional<int64_t> allocation_count();

}  // namespace plumb
