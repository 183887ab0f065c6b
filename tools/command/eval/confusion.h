#pragma once

#include <map>
#include <vector>

#include "plumb/core/files.h"

namespace plumb::cli {

/// How often each class was taken for each. It covers the classes that have a name or that occur.
class Confusion {
 public:
  /// A file's first cell.
  static constexpr const char* corner = "label/predicted";
  /// For a file, which grows as their square.
  static constexpr int64_t max_classes = 10'000;

  explicit Confusion(std::vector<std::string> names) : names_(std::move(names)) {}

  void add(int64_t label, int64_t predicted) { ++counts_[{label, predicted}]; }

  /// The matrix of a few classes, or else the pairs that are most often confused.
  void print() const;
  /// A row for each label, and a column for each prediction.
  void write_csv(const AppendBytes& append) const;

 private:
  std::vector<int64_t> classes() const;
  int64_t count(int64_t label, int64_t predicted) const;
  void print_matrix(const std::vector<int64_t>& shown) const;
  void print_pairs() const;

  std::vector<std::string> names_;
  /// Only the pairs that occur, since a language model has billions of others.
  std::map<std::pair<int64_t, int64_t>, int64_t> counts_;
};

}  // namespace plumb::cli
