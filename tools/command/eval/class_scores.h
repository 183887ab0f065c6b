#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plumb/models/imported.h"

namespace plumb::cli {

/// Where the scores of the classes lie in one sample's output.
struct ClassLayout {
  /// Nothing if it does not predict classes.
  static std::optional<ClassLayout> of(const Workload& workload);

  int64_t classes = 0;
  /// The pixels or tokens that each have a class, or 1.
  int64_t positions = 1;
  /// As in [classes, height, width], and not as in [tokens, classes].
  bool classes_first = false;
  /// Whether the target has the label of each position. A language model may shift it, or make its own.
  bool matches_target = true;
  /// Set if one output stands for two classes.
  std::optional<BinaryOutput> binary{};
};

struct LikelyClass {
  int64_t label;
  double probability;
};

/// The logits or log-probabilities of one sample, pixel or token. Of equal ones, the first ranks higher.
class ClassScores {
 public:
  /// `output` is one sample's, and must outlive this.
  ClassScores(const ClassLayout& layout, std::span<const float> output, int64_t position);

  int64_t predicted() const;
  /// How many classes rank above that one.
  int64_t rank_of(int64_t label) const;
  double probability(int64_t label) const;
  /// The likeliest first. `count` is at most the number of classes.
  std::vector<LikelyClass> top(int64_t count) const;

 private:
  double operator[](int64_t label) const;
  bool ranks_above(int64_t one, int64_t other) const;

  const float* first_;
  int64_t classes_, stride_;
  std::optional<BinaryOutput> binary_;
};

}  // namespace plumb::cli
