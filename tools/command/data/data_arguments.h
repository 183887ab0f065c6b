#pragma once

#include <optional>
#include <string>

#include "plumb/models/workload.h"

namespace CLI {
class App;
}

namespace plumb::cli {

/// Where a command's data is and how to read it: what `train`, `eval` and `data export` share.
struct DataArguments {
  std::string path{};
  std::optional<double> validation{};
  TableOptions table{};
  std::string word_vectors{};
  int64_t image_memory_mib = DataOptions().image_memory >> 20;
  std::string text_encoding{};
  std::optional<TokenKind> tokens{};
  std::vector<std::string> classes{};
  std::optional<double> pixel_scale{}, target_scale{};

  /// How saved weights bear on the reading; see DataOptions.
  struct Use {
    std::optional<Encoding> encoding{};
    bool test_only = false;
    int threads = 1;
    /// The processes on this machine that read it at once.
    int ranks = 1;
  };

  /// Adds --data and the options that go with it. `training` adds those that only a training part needs.
  void add_options(CLI::App& command, bool training);
  bool synthetic() const { return path == "synthetic"; }
  /// Unpacks any archive, and reads the data for the workload. The caller prints Data::notices, which start
  /// with the description. If the data is missing, the InputError says how to get some.
  Data load(const Workload& workload, const Use& use) const;
};

}  // namespace plumb::cli
