#include <cmath>

#include "cpu/common/kernels.h"
#include "plumb/core/ops/normalization.h"
#include "workspace.h"

namespace plumb::cpu::common {
namespace {

/// Each sample as a matrix of pixels by channels, cut into parts of whole rows by its shape alone.
class GroupedSamples {
 public:
  /// Channels that are worked on at once.
  static constexpr int64_t strip = 256;
  using Strip = std::array<float, strip>;

  GroupedSamples(const Shape& x, int64_t group_count, Workspace& workspace)
      : samples(x[0]),
        channels(x[-1]),
        pixels(x.count() / samples / channels),
        groups(group_count),
        group_channels(channels / groups),
        part_rows_(std::max({ceil_div(pixels, ceil_div(64, samples)), grain_for(channels), run_rows})),
        parts_(ceil_div(pixels, part_rows_)),
        sums_(workspace.add<double>(2 * channels, samples * parts_)),
        terms_(workspace.add(4 * channels, samples)) {}

  double group_values() const { return static_cast<double>(pixels * group_channels); }
  /// Two sums for each channel of a sample: all the first, then all the second.
  double* sums(const Operands& at, int64_t sample) const { return sums_.at(at, sample * parts_); }
  /// Row `index` of four with a value for each channel of a sample.
  float* terms(const Operands& at, int64_t sample, int index) const {
    return terms_.at(at, sample) + index * channels;
  }

  /// A few rows of a strip, few enough to be summed in float32.
  struct Run {
    int64_t sample, offset, rows, channel, width;
  };

  /// Finds sums(), where add(run, first, second) adds to those of the run's channels. Then calls
  /// use(sample).
  template <class Add, class Use>
  void sum(ThreadPool& pool, const Operands& at, const Add& add, const Use& use) const {
    for_parts(pool, [&](int64_t task, int64_t sample, int64_t begin, int64_t end) {
      double* const totals = sums_.at(at, task);
      std::fill_n(totals, 2 * channels, 0.0);
      for (int64_t row = begin; row < end; row += run_rows) {
        for (int64_t c = 0; c < channels; c += strip) {
          add(Run{sample, row * channels + c, std::min(run_rows, end - row), c,
                  std::min(strip, channels - c)},
              totals + c, totals + channels + c);
        }
      }
    });
    pool.for_ranges(samples, grain_for(4 * parts_ * channels), [&](int64_t begin, int64_t end) {
      for (int64_t sample = begin; sample < end; ++sample) {
        double* const totals = sums(at, sample);
        for (int64_t part = 1; part < parts_; ++part) {
          const double* more = sums_.at(at, sample * parts_ + part);
          for (int64_t i = 0; i < 2 * channels; ++i) totals[i] += more[i];
        }
        use(sample);
      }
    });
  }

  /// Calls body(sample, offset) for every pixel.
  template <class Body>
  void for_pixels(ThreadPool& pool, const Body& body) const {
    for_parts(pool, [&](int64_t /*task*/, int64_t sample, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) body(sample, row * channels);
    });
  }

  int64_t samples, channels, pixels, groups, group_channels;

 private:
  static constexpr int64_t run_rows = 16;

  /// Rows are numbered through the batch.
  template <class Body>
  void for_parts(ThreadPool& pool, const Body& body) const {
    pool.for_ranges(samples * parts_, grain_for(std::min(pixels, part_rows_) * channels),
                    [&](int64_t begin, int64_t end) {
                      for (int64_t task = begin; task < end; ++task) {
                        const int64_t sample = task / parts_;
                        const int64_t first = task % parts_ * part_rows_;
                        body(task, sample, sample * pixels + first,
                             sample * pixels + std::min(pixels, first + part_rows_));
                      }
                    });
  }

  int64_t part_rows_, parts_;
  Scratch<double> sums_;
  Scratch<float> terms_;
};

float channel_or(const float* optional, int64_t channel, float otherwise) {
  return optional != nullptr ? optional[channel] : otherwise;
}

/// The sums of x less the first pixel of its sample, and of the squares of that. In float32 they are taken
/// about the run's first row. So neither cancels.
void add_moments(const GroupedSamples& g, const float* all, const GroupedSamples::Run& run, double* sums,
                 double* squares) {
  const float* x = all + run.offset;
  GroupedSamples::Strip first{};
  GroupedSamples::Strip second{};
  for (int64_t row = 1; row < run.rows; ++row) {
    for (int64_t c = 0; c < run.width; ++c) {
      const float deviation = x[row * g.channels + c] - x[c];
      first[c] += deviation;
      second[c] += deviation * deviation;
    }
  }
  const float* pivots = all + run.sample * g.pixels * g.channels + run.channel;
  for (int64_t c = 0; c < run.width; ++c) {
    const double step = double{x[c]} - pivots[c];
    const double steps = step * static_cast<double>(run.rows);
    sums[c] += first[c] + steps;
    squares[c] += second[c] + step * (steps + 2.0 * first[c]);
  }
}

/// Writes a sample's statistics, and as its terms each channel's mean, scale and bias.
void find_statistics(const GroupedSamples& g, const Operands& at, int64_t sample, double eps) {
  const float* pivots = at.in(0) + sample * g.pixels * g.channels;
  const double* sums = g.sums(at, sample);
  const auto pixels = static_cast<double>(g.pixels);
  for (int64_t group = 0; group < g.groups; ++group) {
    const int64_t begin = group * g.group_channels;
    const int64_t end = begin + g.group_channels;
    double mean = 0;
    for (int64_t c = begin; c < end; ++c) mean += sums[c] + pixels * pivots[c];
    mean /= g.group_values();
    double squares = 0;
    for (int64_t c = begin; c < end; ++c) {
      const double step = pivots[c] - mean;
      squares += sums[g.channels + c] + step * (pixels * step + 2 * sums[c]);
    }
    const double inverse_std = 1 / std::sqrt(std::max(squares, 0.0) / g.group_values() + eps);
    at.out(1)[sample * g.groups + group] = static_cast<float>(mean);
    at.out(2)[sample * g.groups + group] = static_cast<float>(inverse_std);
    for (int64_t c = begin; c < end; ++c) {
      const double scale = inverse_std * channel_or(at.in(1), c, 1);
      g.terms(at, sample, 0)[c] = static_cast<float>(mean);
      g.terms(at, sample, 1)[c] = static_cast<float>(scale);
      g.terms(at, sample, 2)[c] = channel_or(at.in(2), c, 0);
    }
  }
}

Kernel normalize_groups(const Node& node, const ops::GroupNorm& op, ThreadPool& pool) {
  Workspace workspace;
  const GroupedSamples g(node.inputs[0].shape, op.groups, workspace);
  return workspace.kernel("group norm", [=, &pool](const Operands& at) {
    g.sum(
        pool, at,
        [&](const auto& run, double* sums, double* squares) { add_moments(g, at.in(0), run, sums, squares); },
        [&](int64_t sample) { find_statistics(g, at, sample, op.eps); });
    g.for_pixels(pool, [&](int64_t sample, int64_t offset) {
      const float* x = at.in(0) + offset;
      const float* mean = g.terms(at, sample, 0);
      const float* scale = g.terms(at, sample, 1);
      const float* bias = g.terms(at, sample, 2);
      float* const y = at.out() + offset;
      for (int64_t c = 0; c < g.channels; ++c) y[c] = (x[c] - mean[c]) * scale[c] + bias[c];
    });
  });
}

/// The sums of dy and of dy * (x - mean).
void add_products(const GroupedSamples& g, const Operands& at, const GroupedSamples::Run& run, double* sums,
                  double* products) {
  const float* dy = at.in(0) + run.offset;
  const float* x = at.in(1) + run.offset;
  const float* mean = g.terms(at, run.sample, 0) + run.channel;
  GroupedSamples::Strip first{};
  GroupedSamples::Strip second{};
  for (int64_t row = 0; row < run.rows * g.channels; row += g.channels) {
    for (int64_t c = 0; c < run.width; ++c) {
      first[c] += dy[row + c];
      second[c] += dy[row + c] * (x[row + c] - mean[c]);
    }
  }
  for (int64_t c = 0; c < run.width; ++c) {
    sums[c] += first[c];
    products[c] += second[c];
  }
}

/// After each channel's mean, a sample's terms are those of dx = dy * scale - (x - mean) * slope - shift. Its
/// second sums become its part of dweight.
void find_slopes(const GroupedSamples& g, const Operands& at, int64_t sample) {
  double* const sums = g.sums(at, sample);
  for (int64_t group = 0; group < g.groups; ++group) {
    const int64_t begin = group * g.group_channels;
    const int64_t end = begin + g.group_channels;
    const double inverse_std = at.in(4)[sample * g.groups + group];
    double shift = 0;
    double slope = 0;
    for (int64_t c = begin; c < end; ++c) {
      sums[g.channels + c] *= inverse_std;
      shift += sums[c] * channel_or(at.in(2), c, 1);
      slope += sums[g.channels + c] * channel_or(at.in(2), c, 1);
    }
    for (int64_t c = begin; c < end; ++c) {
      g.terms(at, sample, 1)[c] = static_cast<float>(inverse_std * channel_or(at.in(2), c, 1));
      g.terms(at, sample, 2)[c] = static_cast<float>(slope * inverse_std * inverse_std / g.group_values());
      g.terms(at, sample, 3)[c] = static_cast<float>(shift * inverse_std / g.group_values());
    }
  }
}

Kernel differentiate_groups(const Node& node, ThreadPool& pool) {
  Workspace workspace;
  const GroupedSamples g(node.inputs[0].shape, node.inputs[3].shape[1], workspace);
  return workspace.kernel("group norm", [=, needs_dx = !node.outputs[0].unread, &pool](const Operands& at) {
    for (int64_t i = 0; i < g.samples * g.groups; ++i) {
      std::fill_n(g.terms(at, i / g.groups, 0) + i % g.groups * g.group_channels, g.group_channels,
                  at.in(3)[i]);
    }
    g.sum(
        pool, at,
        [&](const auto& run, double* sums, double* products) { add_products(g, at, run, sums, products); },
        [&](int64_t sample) { find_slopes(g, at, sample); });
    double* const totals = g.sums(at, 0);
    for (int64_t sample = 1; sample < g.samples; ++sample)
      std::transform(totals, totals + 2 * g.channels, g.sums(at, sample), totals, std::plus());
    for (int64_t c = 0; c < g.channels; ++c) {
      at.out(1)[c] = static_cast<float>(totals[g.channels + c]);
      at.out(2)[c] = static_cast<float>(totals[c]);
    }
    if (!needs_dx) return;
    g.for_pixels(pool, [&](int64_t sample, int64_t offset) {
      const float* dy = at.in(0) + offset;
      const float* x = at.in(1) + offset;
      const float* mean = g.terms(at, sample, 0);
      const float* scale = g.terms(at, sample, 1);
      const float* slope = g.terms(at, sample, 2);
      const float* shift = g.terms(at, sample, 3);
      float* const dx = at.out() + offset;
      for (int64_t c = 0; c < g.channels; ++c)
        dx[c] = dy[c] * scale[c] - (x[c] - mean[c]) * slope[c] - shift[c];
    });
  });
}

}  // namespace

std::optional<Kernel> group_norm_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = node.op.as<ops::GroupNorm>()) return normalize_groups(node, *op, pool);
  if (node.op.is<ops::GroupNormGrad>()) return differentiate_groups(node, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
