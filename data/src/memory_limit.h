#pragma once

#include <cstdint>
#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb {

/// Throws InputError, with the cause alone, unless values of that many bytes can be read into `memory`. They
/// are usually held three times: as they are stored, as they are converted, and as they are divided into
/// parts.
inline void require_memory(uint64_t bytes, int64_t memory, uint64_t copies = 3) {
  if (bytes <= static_cast<uint64_t>(memory) / copies) return;
  throw InputError(fmt::format("it cannot fit in memory: reading it takes up to {} MiB, and {} MiB is free",
                               (bytes >> 20) * copies, memory >> 20));
}

}  // namespace plumb
