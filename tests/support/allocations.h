#pragma once

#include <cstdint>

namespace plumb::test {

/// How often any thread of this program has asked the heap for memory, through operator new or through malloc
/// and its kin, OpenBLAS's own calls apart. Under AddressSanitizer, or without the GNU C library, only
/// operator new is counted.
int64_t allocation_count();

}  // namespace plumb::test
