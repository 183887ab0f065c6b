#include "table/timeline.h"

#include <cmath>
#include <numeric>

#include "text/strings.h"

namespace plumb {
namespace {

namespace chrono = std::chrono;

struct Unit {
  Duration length;
  std::string_view name;
};
constexpr std::array<Unit, 4> units{{{chrono::days(1), "d"},
                                     {chrono::hours(1), "h"},
                                     {chrono::minutes(1), "min"},
                                     {chrono::seconds(1), "s"}}};

chrono::year_month_day date_of(Duration local) {
  return chrono::sys_days(chrono::floor<chrono::days>(local));
}
Duration clock_of(Duration local) { return local - chrono::floor<chrono::days>(local); }
double seconds_in(Duration time) { return chrono::duration<double>(time).count(); }
int64_t times_in(Duration length, Duration unit) { return (length + unit / 2) / unit; }
bool ends_month(Duration local) { return date_of(local + chrono::days(1)).day() == chrono::day(1); }

int64_t months_between(Duration from, Duration to) {
  return (date_of(to).year() / date_of(to).month() - date_of(from).year() / date_of(from).month()).count();
}

template <class T>
T median(std::vector<T> values) {
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The usual one, or the round figure near it if the clock wavers.
Duration usual_interval(const std::vector<Duration>& intervals) {
  const Duration usual = median(intervals);
  if (2 * std::ranges::count(intervals, usual) > std::ssize(intervals)) return usual;
  for (const Unit& unit : units) {
    const Duration round = times_in(usual, unit.length) * unit.length;
    if (chrono::abs(round - usual) <= usual / 50) return round;
  }
  return usual;
}

}  // namespace

Timeline::Timeline(const Table& table, Times times, Gaps gaps, int64_t longest_fill)
    : table_(table), times_(std::move(times)), gaps_(gaps) {
  has_clock_ =
      std::ranges::any_of(times_.local, [](Duration local) { return clock_of(local) != Duration(0); });
  const std::vector<Step> groups = group_rows();
  if (groups.size() > 1) find_interval(groups);
  fill_gaps(groups, longest_fill);
}

std::vector<Timeline::Step> Timeline::group_rows() {
  const std::vector<Duration>& times = times_.universal;
  order_.resize(times.size());
  std::iota(order_.begin(), order_.end(), 0);
  if (!std::ranges::is_sorted(times)) {
    const bool newest_first = std::ranges::is_sorted(times, std::greater{});
    table_.notice("its rows are {}, and were put in time order",
                  newest_first ? "newest first" : "out of order");
    if (newest_first) std::ranges::reverse(order_);
    std::ranges::stable_sort(order_, {}, [&](int64_t row) { return times[row]; });
  }
  std::vector<Step> groups;
  for (int64_t place = 0; place < std::ssize(order_); ++place) {
    if (place == 0 || times[order_[place]] != times[order_[place - 1]])
      groups.push_back({times_.local[order_[place]], place, place, 0});
    ++groups.back().last;
  }
  if (groups.size() < order_.size())
    table_.notice("merged {} whose time an earlier row has too",
                  counted(std::ssize(order_) - std::ssize(groups), "row"));
  return groups;
}

void Timeline::find_interval(const std::vector<Step>& groups) {
  std::vector<Duration> intervals;
  std::vector<int64_t> months;
  for (size_t i = 1; i < groups.size(); ++i) {
    intervals.push_back(times_.universal[order_[groups[i].first]] -
                        times_.universal[order_[groups[i - 1].first]]);
    months.push_back(
        intervals.back() > chrono::weeks(3) ? months_between(groups[i - 1].local, groups[i].local) : 0);
  }
  interval_ = usual_interval(intervals);
  month_ends_ = std::ranges::all_of(groups, ends_month, &Step::local);
  const auto on_the_same_day = [&](const Step& step) {
    return date_of(step.local).day() == date_of(groups[0].local).day();
  };
  if (times_.dates && std::ranges::min(months) > 0 &&
      (month_ends_ || std::ranges::all_of(groups, on_the_same_day)))
    months_ = median(months);
}

int64_t Timeline::distance(const Step& from, const Step& to) {
  if (gaps_ == Gaps::ignore) return 1;
  const int64_t row = order_[to.first], earlier = order_[from.first];
  if (months_ > 0) {
    if (const int64_t months = months_between(from.local, to.local); months % months_ == 0)
      return months / months_;
  } else {
    const Duration length = times_.universal[row] - times_.universal[earlier];
    const auto steps_in = [&](Duration span) {
      const int64_t steps = times_in(span, interval_);
      // Clocks waver.
      return chrono::abs(span - steps * interval_) <= interval_ / 10 ? steps : 0;
    };
    for (const Duration span : {length, to.local - from.local}) {
      if (steps_in(span) > 0) return steps_in(span);
    }
    // Summer time moves the rows by an hour against UTC or against the clock, and for months.
    const bool may_shift = times_.dates && (!last_shift_ || to.local - *last_shift_ > chrono::days(20));
    for (const Duration span : {length - chrono::hours(1), length + chrono::hours(1)}) {
      if (!may_shift || steps_in(span) <= 0) continue;
      if (!last_shift_)
        table_.notice("its rows move by an hour at {}, taken as a change of summer time", text_of(to.local));
      last_shift_ = to.local;
      return steps_in(span);
    }
  }
  table_.refuse(row, times_.columns.back(),
                fmt::format("is not a whole number of steps of {} after line {}; give --gaps ignore to take "
                            "the rows as they come",
                            interval_text(), table_.line(earlier)));
}

Duration Timeline::advance(Duration local, int64_t steps) const {
  if (months_ == 0) return local + steps * interval_;
  const chrono::year_month_day date = date_of(local) + chrono::months(steps * months_);
  const chrono::sys_days day = month_ends_ || !date.ok()
                                   ? chrono::sys_days(date.year() / date.month() / chrono::last)
                                   : chrono::sys_days(date);
  return day.time_since_epoch() + clock_of(local);
}

void Timeline::fill_gaps(const std::vector<Step>& groups, int64_t longest_fill) {
  int64_t filled = 0, breaks = 0;
  std::string first_filled, first_break;
  for (size_t i = 0; i < groups.size(); ++i) {
    const int64_t missing = i == 0 ? 0 : distance(groups[i - 1], groups[i]) - 1;
    const bool broken = missing > longest_fill;
    if (broken && breaks++ == 0) first_break = text_of(groups[i - 1].local);
    for (int64_t step = 1; !broken && step <= missing; ++step) {
      steps_.push_back({advance(groups[i - 1].local, step), 0, 0, steps_.back().before + 1});
      if (filled++ == 0) first_filled = name(size() - 1);
      if (filled > std::ssize(groups)) {
        reject(
            table_.path(),
            "most steps of {} have no row, starting at {}; give --gaps ignore to take the rows as they come",
            interval_text(), first_filled);
      }
    }
    const int64_t before = i == 0 || broken ? 0 : steps_.back().before + 1;
    steps_.push_back({groups[i].local, groups[i].first, groups[i].last, before});
  }
  if (filled > 0) {
    table_.notice(
        "no row for {} of {}, starting at {}: such a step repeats the values before it, and is never a "
        "target (see --gaps)",
        counted(filled, "step"), interval_text(), first_filled);
  }
  if (breaks > 0) {
    table_.notice("no window spans {} of more than {}, the first after {} (see --gaps)",
                  counted(breaks, "gap"), counted(longest_fill, "step"), first_break);
  }
}

std::string Timeline::interval_text() const {
  if (gaps_ == Gaps::ignore || times_.columns.empty() || interval_ == Duration(0)) return "";
  if (months_ > 0) return counted(months_, "month");
  for (const Unit& unit : units) {
    if (times_.dates && interval_ % unit.length == Duration(0))
      return fmt::format("{} {}", interval_ / unit.length, unit.name);
  }
  return fmt::format("{}{}", seconds_in(interval_), times_.dates ? " s" : "");
}

std::string Timeline::text_of(Duration local) const {
  if (!times_.dates) return fmt::format("{}{}", times_.columns.empty() ? "row " : "", seconds_in(local));
  std::string text = date_text(date_of(local));
  const chrono::hh_mm_ss clock(clock_of(local));
  if (has_clock_)
    text += fmt::format(" {:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                        clock.seconds().count());
  if (clock.subseconds() != Duration(0)) text += fmt::format(".{:06}", clock.subseconds().count());
  return text;
}

std::string Timeline::name(int64_t step) const { return text_of(steps_[step].local); }

std::string Timeline::name_after(int64_t step) const {
  const bool known = interval_ != Duration(0) && gaps_ != Gaps::ignore;
  return known ? text_of(advance(steps_[step].local, 1)) : "after " + name(step);
}

void Timeline::resample(Column& column) const {
  const Repeats repeats = table_.options().table.repeats;
  std::vector<double> values(steps_.size(), NAN);
  for (int64_t step = 0; step < size(); ++step) {
    double& value = values[step];
    for (int64_t place = steps_[step].first, count = 0; place < steps_[step].last; ++place) {
      const double next = column.values[order_[place]];
      if (std::isnan(next)) continue;
      if (++count > 1 && next != value && repeats == Repeats::refuse) {
        reject(
            table_.path(),
            "lines {} and {} have the same time, {}, but differ in column {}; give --repeats first, last or "
            "mean, or put each series in a file of its own",
            table_.line(order_[steps_[step].first]), table_.line(order_[place]), name(step),
            in_quotes(column.name));
      }
      if (count > 1 && repeats == Repeats::mean && column.words.empty()) {
        value += (next - value) / static_cast<double>(count);
      } else if (count == 1 || repeats != Repeats::first) {
        value = next;
      }
    }
  }
  column.values = std::move(values);
}

}  // namespace plumb
