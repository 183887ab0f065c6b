#pragma once

#include <numeric>

#include "data/scratch.h"
#include "plumb/data/batches.h"

namespace plumb {

/// 0, 1, 2, ..., wrapping at 256.
inline std::string counting_bytes(size_t count) {
  std::vector<uint8_t> bytes(count);
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  return {bytes.begin(), bytes.end()};
}

inline std::string idx_file(const std::vector<uint32_t>& sizes, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

/// Every sample in one batch, in order.
inline Batch all_of(const std::shared_ptr<const Dataset>& dataset) {
  return evaluation_batches(dataset, dataset->size())->get(0, 0);
}

class DataTest : public ScratchTest {
 protected:
  /// Both parts get `count` images whose pixels count up through the file. Sample i has label i.
  void put_idx_set(uint32_t count, uint32_t height, uint32_t width,
                   const std::filesystem::path& under = "") const {
    for (const std::string part : {"train", "t10k"}) {
      put(under / (part + "-images-idx3-ubyte"),
          idx_file({count, height, width}, counting_bytes(size_t{count} * height * width)));
      put(under / (part + "-labels-idx1-ubyte"), idx_file({count}, counting_bytes(count)));
    }
  }

  Data load() const { return load_data(folder, options); }
  /// For Refuses().
  std::function<void()> loading() const {
    return [this] { load(); };
  }

  DataOptions options;
};

}  // namespace plumb
