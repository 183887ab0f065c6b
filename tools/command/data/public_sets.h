#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plumb/data/sample.h"

namespace plumb::cli {

struct PublicFile {
  std::string url;
  int64_t bytes;
  std::string sha256;

  std::string name() const { return url.substr(url.rfind('/') + 1); }
};

struct PublicSet {
  std::string name, about;
  std::vector<PublicFile> files;
  /// For word vectors: their path from the set's folder.
  std::string vectors{};
};

/// Those of a catalogue file, or else the built-in ones. Throws InputError, naming the file.
std::vector<PublicSet> public_sets(const std::optional<std::string>& catalogue = {});

/// The command that gets what is missing at `path`, as the end of a message. It names the set that the path
/// suggests, or else one that suits the format.
std::string how_to_get_data(const std::filesystem::path& path, const SampleFormat& format);

/// A path as a word that a shell takes as it is.
std::string shell_word(const std::string& text);

}  // namespace plumb::cli
