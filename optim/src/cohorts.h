#pragma once

#include <array>
#include <vector>

#include "plumb/core/ops/update.h"

namespace plumb {

/// Parameters of one group that each step updates or leaves out together, and so that one Update serves.
struct Cohort {
  struct Member {
    /// Its place among the optimiser's parameters.
    size_t index;
    /// Its range of each slot.
    int64_t offset, count;
  };

  void add(size_t index, const Shape& shape);
  /// After the last add(): zeros for each slot that the rule uses.
  void make_slots(DType dtype);

  int64_t group;
  double lr_scale;
  ops::Update update;
  std::vector<Member> members{};
  int64_t slot_size = 0;
  std::array<Tensor, 3> slots{};
  /// Undefined while every cohort has taken every step of the optimiser.
  Tensor steps{};
  /// 1 while it has accumulated gradients, and otherwise 0.
  Tensor is_pending{};
};

/// An optimiser's parameters. Each group is one cohort, until a step leaves some out.
class Cohorts {
 public:
  explicit Cohorts(std::vector<Cohort> groups) : list_(std::move(groups)) {}

  const std::vector<Cohort>& list() const { return list_; }
  /// Which of ops::UpdateRule's they follow.
  int64_t rule() const { return static_cast<int64_t>(list_[0].update.rule.index()); }
  bool count_their_own_steps() const { return list_[0].steps.defined(); }

  /// Splits them until the members of each have one label, and gives each a count of its own, which starts
  /// at the optimiser's `steps`. Compiled steps that use the old ones will be traced again.
  void separate(const std::vector<int64_t>& labels, const Tensor& steps);
  /// Likewise, if any of these gradients is undefined.
  void separate_idle(const Tensors& gradients, const Tensor& steps);
  /// Makes each group one new cohort, with no count of its own. Compiled steps will be traced again.
  void rejoin();

 private:
  void replace(std::vector<Cohort> cohorts);

  std::vector<Cohort> list_;
};

/// From a slot anywhere to one on the host.
void copy_moments(const Tensor& from, int64_t from_offset, const Tensor& to, const Cohort::Member& member);

}  // namespace plumb
