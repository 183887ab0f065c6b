#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fmt/core.h>
#include <system_error>
#include <unistd.h>

#include "commands.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

/// Empty if it is not set.
std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The option stays among the arguments, since it is the harness's too: it names the frameworks' interpreter.
std::string named_python(std::span<const std::string> arguments) {
  constexpr std::string_view joined = "--python=";
  std::string python = "python3";
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == "--python" && i + 1 < arguments.size()) python = arguments[i + 1];
    if (arguments[i].starts_with(joined)) python = arguments[i].substr(joined.size());
  }
  return python;
}

std::string choose_python(std::span<const std::string> arguments) {
  if (std::string chosen = environment("PLUMB_PYTHON"); !chosen.empty()) return chosen;
  fs::path cache = environment("XDG_CACHE_HOME");
  if (cache.empty()) cache = environment("HOME") + "/.cache";
  const fs::path own = cache / "plumb/env/bin/python";
  std::error_code unreadable;
  return fs::exists(own, unreadable) ? own.string() : named_python(arguments);
}

void put_harness_on_path(const fs::path& self) {
  const fs::path harness = self.parent_path().parent_path() / "share/plumb/harness";
  if (!fs::is_directory(harness / "plumb_harness")) {
    throw Error(fmt::format("the comparison harness is not in {}; keep the binary where it was built",
                            harness.string()));
  }
  const std::string others = environment("PYTHONPATH");
  setenv("PYTHONPATH", (harness.string() + (others.empty() ? "" : ":" + others)).c_str(), /*replace=*/1);
}

}  // namespace

void harness(const std::string& name, std::span<const std::string> arguments) {
  const fs::path self = fs::read_symlink("/proc/self/exe");
  put_harness_on_path(self);
  std::vector<std::string> command{choose_python(arguments), "-m", "plumb_harness", name, "--plumb", self};
  command.insert(command.end(), arguments.begin(), arguments.end());

  std::vector<char*> words(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  execvp(words[0], words.data());
  throw InputError(
      fmt::format("cannot run the Python interpreter '{}': {}; name one with --python or PLUMB_PYTHON",
                  command[0], std::generic_category().message(errno)));
}

}  // namespace plumb::cli
