#include "data/run_transfer.h"

#include <array>
#include <fcntl.h>
#include <filesystem>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

#include "plumb/core/error.h"
#include "progress.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

/// With both of its outputs going to `output`. Returns 0, or the number of an error.
int start(std::vector<std::string>& command, int output, pid_t& child) {
  std::vector<char*> words(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, output, stream);
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Shows the lines that are numbers. Returns all from the first that is not, which is a message.
std::string follow(int input, TransferDisplay& display) {
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(input, block.data(), block.size())) > 0;) {
    text.append(block.data(), count);
    for (size_t end = 0;
         (end = text.find_first_not_of("0123456789")) != std::string::npos && end > 0 && text[end] == '\n';) {
      display.show(std::stoll(text));
      text.erase(0, end + 1);
    }
  }
  return text;
}

}  // namespace

void run_transfer(std::vector<std::string> arguments, const std::string& label, int64_t total_bytes) {
  const fs::path program =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "libexec/plumb/plumb-transfer";
  arguments.insert(arguments.begin(), program);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  pid_t child = 0;
  const int error = start(arguments, ends[1], child);
  close(ends[1]);
  TransferDisplay display(label, total_bytes);
  std::string message = follow(ends[0], display);
  close(ends[0]);
  if (error != 0) {
    throw Error(fmt::format("cannot run {}: {}; keep the binary where it was built or installed",
                            program.string(), std::generic_category().message(error)));
  }

  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return;
  if (WIFSIGNALED(status))
    throw Error(fmt::format("{} was ended by signal {}", program.string(), WTERMSIG(status)));
  if (constexpr std::string_view name = "plumb: "; message.starts_with(name)) message.erase(0, name.size());
  if (message.ends_with('\n')) message.pop_back();
  constexpr int bad_input = 2;
  if (WEXITSTATUS(status) == bad_input) throw InputError(message);
  throw Error(message);
}

}  // namespace plumb::cli
