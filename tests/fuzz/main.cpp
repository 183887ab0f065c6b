// libFuzzer's entry points. PLUMB_FUZZ_TARGET names the target, and PLUMB_FUZZ_FOLDER is where its seeds
// (in corpus/) and its scratch files go. With no target, the program lists them.

#include <cstdint>
#include <cstdlib>
#include <fmt/core.h>
#include <fstream>
#include <map>

#include "plumb/core/error.h"
#include "target.h"

namespace plumb::fuzz {
namespace {

namespace fs = std::filesystem;

struct Functions {
  void (*run)(std::string_view);
  Seeds (*seeds)();
};

std::map<std::string_view, Functions>& targets() {
  static std::map<std::string_view, Functions> all;
  return all;
}

Functions chosen;
fs::path folder;

fs::path write(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  // A file system may flush a file that is overwritten, which is slow.
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void start() {
  const char* name = std::getenv("PLUMB_FUZZ_TARGET");
  if (name == nullptr) {
    for (const auto& [each, functions] : targets()) fmt::print("{}\n", each);
    std::exit(0);
  }
  const char* place = std::getenv("PLUMB_FUZZ_FOLDER");
  expect(targets().contains(name) && place != nullptr, "the target exists and PLUMB_FUZZ_FOLDER is set");
  chosen = targets().at(name);
  folder = place;
  for (int number = 0; const std::string& seed : chosen.seeds()) {
    chosen.run(seed);
    write(folder / "corpus" / fmt::format("seed-{}", ++number), seed);
  }
}

}  // namespace

Target::Target(std::string_view name, void (*run)(std::string_view), Seeds (*seeds)()) {
  targets()[name] = {run, seeds};
}

fs::path put(const fs::path& name, std::string_view bytes) { return write(folder / "scratch" / name, bytes); }

void expect(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "expected that {}\n", property);
  std::abort();
}

}  // namespace plumb::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  plumb::fuzz::start();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    plumb::fuzz::chosen.run({reinterpret_cast<const char*>(bytes), size});
  } catch (const plumb::InputError& error) {
    plumb::fuzz::expect(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}
