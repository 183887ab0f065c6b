#pragma once

#include <optional>

#include "fingerprint.h"
#include "listing.h"
#include "readers.h"
#include "split.h"

// What the readers of images, texts and arrays share.

namespace plumb {

template <class T>
struct Parts {
  std::optional<T> train{}, validation{}, test{};

  std::optional<T>& operator[](Part part) {
    return part == Part::train ? train : part == Part::validation ? validation : test;
  }

  /// Keeps only what DataOptions::test_only scores, as the test part.
  void keep_test_only(const std::filesystem::path& path, std::vector<std::string>& notices) {
    if (!test && validation) {
      notices.push_back(path.string() + " has no test part, so its validation part is scored");
    }
    if (!test) test = std::move(validation ? validation : train);
    train.reset();
    validation.reset();
  }
};

/// For samples that need no labels: keeps what is scored, or else requires a part to train on.
template <class T>
void keep_wanted_parts(const std::filesystem::path& path, Parts<T>& parts, const DataOptions& options,
                       std::vector<std::string>& notices) {
  if (options.test_only && !parts.test && !parts.validation)
    notices.push_back(path.string() + " has no test part, so all of it is scored, even what was trained on");
  if (options.test_only) parts.keep_test_only(path, notices);
  if (!options.test_only && !parts.train) reject(path, "it has no training part, named train");
}

/// The rows of a table whose rows have `width` values each. An empty table gives an empty one.
template <class T>
std::vector<T> select_rows(const std::vector<T>& table, std::span<const int64_t> rows, int64_t width = 1) {
  std::vector<T> selected;
  if (table.empty()) return selected;
  selected.reserve(rows.size() * width);
  for (const int64_t row : rows)
    selected.insert(selected.end(), table.begin() + row * width, table.begin() + (row + 1) * width);
  return selected;
}

/// Moves samples from the training part to those that are wanted and missing. A set's own validation part
/// stands in for a test part. Returns the numbers of the samples that became the test part.
template <class Samples>
std::vector<int64_t> hold_out(const std::filesystem::path& path, Parts<Samples>& parts,
                              const DataOptions& options, std::vector<std::string>& notices) {
  const OwnParts own{.validation = parts.validation.has_value(), .test = parts.test || parts.validation};
  if (options.test_only || (own.test && options.validation == 0)) return {};
  std::vector<int64_t> labels = parts.train->labels;
  labels.resize(parts.train->size());
  Split split = split_samples(path, labels, own, options, notices);
  if (!split.test.empty()) parts.test = parts.train->select(split.test);
  if (!split.validation.empty()) parts.validation = parts.train->select(split.validation);
  if (split.train.size() != labels.size()) parts.train = parts.train->select(split.train);
  return std::move(split.test);
}

/// Gives `data` its fingerprint and its sets, each of which is `make(samples, fingerprint)`.
template <class Samples, class Make>
void make_sets(Parts<Samples> parts, const Make& make, Data& data) {
  Fingerprint fingerprint;
  for (const std::string& name : data.encoding.classes) fingerprint.add(name);
  const auto make_part = [&](std::optional<Samples>& samples) -> std::shared_ptr<const Dataset> {
    fingerprint.add(samples ? samples->size() : 0);
    return samples ? make(std::move(*samples), fingerprint) : nullptr;
  };
  data.train = make_part(parts.train);
  data.validation = make_part(parts.validation);
  data.test = make_part(parts.test);
  data.fingerprint = fingerprint.text();
}

}  // namespace plumb
