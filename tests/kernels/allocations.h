#pragma once

#include <cstdint>

namespace plumb::test {

/// How often operator new has been called so far, by any thread.
int64_t allocation_count();

}  // namespace plumb::test
