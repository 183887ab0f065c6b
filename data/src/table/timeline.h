#pragma once

#include "table/features.h"
#include "table/times.h"

namespace plumb {

/// The even steps of a series, oldest first.
class Timeline {
 public:
  /// A gap of up to `longest_fill` steps gets steps that have no rows. With Gaps::ignore, none does.
  Timeline(const Table& table, Times times, Gaps gaps, int64_t longest_fill);

  int64_t size() const { return std::ssize(steps_); }
  /// How many steps lead up to this one without a break.
  int64_t steps_before(int64_t step) const { return steps_[step].before; }
  /// Since 1970, by the clock as written.
  Duration local_time(int64_t step) const { return steps_[step].local; }
  /// The usual time between steps. Zero with fewer than two.
  Duration interval() const { return interval_; }
  /// Such as "30 min". Empty if there is none, or if gaps are ignored.
  std::string interval_text() const;
  bool has_dates() const { return times_.dates; }

  std::string name(int64_t step) const;
  std::string name_after(int64_t step) const;

  /// Turns a value for each row into one for each step, NaN where it has no rows. Throws InputError if rows
  /// of one time differ and --repeats does not say what to do.
  void resample(Column& column) const;

 private:
  struct Step {
    Duration local;
    /// Its rows, as a range of `order_`.
    int64_t first, last;
    int64_t before;
  };

  std::vector<Step> group_rows();
  void find_interval(const std::vector<Step>& groups);
  int64_t distance(const Step& from, const Step& to);
  Duration advance(Duration local, int64_t steps) const;
  void fill_gaps(const std::vector<Step>& groups, int64_t longest_fill);
  std::string text_of(Duration local) const;

  const Table& table_;
  Times times_;
  Gaps gaps_;
  std::vector<int64_t> order_;
  std::vector<Step> steps_;
  Duration interval_{0};
  /// If positive, steps are this many calendar months apart, and `interval_` is roughly that.
  int64_t months_ = 0;
  std::optional<Duration> last_shift_;
  bool month_ends_ = false;
  bool has_clock_ = false;
};

}  // namespace plumb
