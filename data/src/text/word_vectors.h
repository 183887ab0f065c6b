#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace plumb {

/// Some of the vectors of a text file in the format of GloVe, word2vec or fastText.
class WordVectors {
 public:
  /// Checks every line, and keeps the vectors of the `wanted` words, which are in lower case. A word takes
  /// the vector of its first line in lower case, or else of its first in any case. Throws InputError.
  WordVectors(const std::filesystem::path& path, const std::unordered_set<std::string>& wanted,
              std::vector<std::string>& notices, const std::string& encoding = "");

  int64_t features() const { return features_; }
  /// Empty if the file lacks the word.
  std::span<const float> find(const std::string& word) const;
  /// Of all the file's words and values.
  const std::string& fingerprint() const { return fingerprint_; }

 private:
  struct Entry {
    std::vector<float> values;
    bool lower_case = false;
  };

  int64_t features_ = 0;
  std::unordered_map<std::string, Entry> entries_;
  std::string fingerprint_;
};

}  // namespace plumb
