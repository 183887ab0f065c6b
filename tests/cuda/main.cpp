#include <cstdlib>
#include <filesystem>
#include <gmock/gmock.h>

#include "kernels/devices_under_test.h"
#include "plumb/kernels/devices.h"

const std::vector<plumb::test::NamedDevice>& plumb::test::devices_under_test() {
  static const std::vector<NamedDevice> all{{"cuda_tuned", cuda_device({.kernels = Kernels::tuned})},
                                            {"cuda_library", cuda_device({.kernels = Kernels::library})}};
  return all;
}

int main(int count, char** arguments) {
  // Before any device is made: choices of kernels must neither come from an earlier run nor outlive this one.
  std::string cache = std::filesystem::temp_directory_path() / "plumb-cuda-XXXXXX";
  if (mkdtemp(cache.data()) == nullptr) return EXIT_FAILURE;
  setenv("XDG_CACHE_HOME", cache.c_str(), 1);
  testing::InitGoogleMock(&count, arguments);
  const int status = RUN_ALL_TESTS();
  std::filesystem::remove_all(cache);
  return status;
}
