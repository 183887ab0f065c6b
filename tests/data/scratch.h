#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>
#include <string>
#include <vector>

#include "plumb/core/error.h"

namespace plumb {

/// Gives each test an empty folder of its own.
class ScratchTest : public testing::Test {
 protected:
  ScratchTest() {
    std::string pattern = testing::TempDir() + "plumb test XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make " + pattern);
    folder = pattern;
  }
  ~ScratchTest() override { std::filesystem::remove_all(folder); }

  std::filesystem::path put(const std::filesystem::path& name, std::string_view bytes) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  std::filesystem::path folder;
};

/// Matches a function that throws an InputError with all of these parts in its message.
template <class... Parts>
auto Refuses(Parts... parts) {
  return testing::ThrowsMessage<InputError>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace plumb
