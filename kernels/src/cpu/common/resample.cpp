#include "plumb/core/ops/resample.h"

#include <cmath>
#include <utility>

#include "cpu/common/common.h"
#include "cpu/common/kernels.h"
#include "cpu/select.h"

namespace plumb::cpu::common {
namespace {

/// Along one axis: for each place of a result, the places of the operand that it is made from.
class AxisLinks {
 public:
  struct Link {
    int64_t place;
    float weight;
  };

  /// Going back, the operand is the axis's output, so a gradient gathers too.
  AxisLinks(const ResampleAxis& axis, bool forward) : starts_{0} {
    for (int64_t place = 0; place < (forward ? axis.output : axis.input); ++place) {
      const ResampleAxis::Range others = forward ? axis.sources_of(place) : axis.targets_of(place);
      for (int64_t other = others.begin; other < others.end; ++other) {
        links_.push_back({other, forward ? axis.sources_of(place).weight_of(other)
                                         : axis.sources_of(other).weight_of(place)});
      }
      starts_.push_back(links_.size());
      most_ = std::max(most_, others.end - others.begin);
    }
  }

  std::span<const Link> of(int64_t place) const {
    return {links_.data() + starts_[place], links_.data() + starts_[place + 1]};
  }
  int64_t most() const { return most_; }

 private:
  std::vector<Link> links_;
  std::vector<size_t> starts_;
  int64_t most_ = 1;
};

/// Walks over a resampling's result, a strip of one pixel's channels at a time.
class PixelLinks {
 public:
  static constexpr int64_t strip = 256;

  struct Strip {
    /// Its offset in the result, its pixel's place in the map, and its channels.
    int64_t offset, place, width;
    /// The offset of its first channel in the first pixel of the operand's image.
    int64_t corner;
    std::span<const AxisLinks::Link> down, across;
  };

  PixelLinks(const Node& node, const ops::Resampling& op, bool forward)
      : from_width_(node.inputs[0].shape[3]),
        from_pixels_(node.inputs[0].shape[2] * from_width_),
        images_(node.outputs[0].shape[0]),
        channels_(node.outputs[0].shape[1]),
        height_(node.outputs[0].shape[2]),
        width_(node.outputs[0].shape[3]),
        down_(op.h, forward),
        across_(op.w, forward) {}

  int64_t most_terms() const { return down_.most() * across_.most(); }

  template <class Body>
  void for_strips(ThreadPool& pool, const Body& body) const {
    pool.for_ranges(
        images_ * height_, grain_for(width_ * channels_ * most_terms()), [&](int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            const int64_t row = line % height_;
            const int64_t corner = line / height_ * from_pixels_ * channels_;
            for (int64_t column = 0; column < width_; ++column) {
              for (int64_t c = 0; c < channels_; c += strip) {
                body(Strip{(line * width_ + column) * channels_ + c, row * width_ + column,
                           std::min(strip, channels_ - c), corner + c, down_.of(row), across_.of(column)});
              }
            }
          }
        });
  }

  /// Calls visit(offset in the operand, place in its map, weight), row by row.
  template <class Visit>
  void for_links(const Strip& to, const Visit& visit) const {
    for (const AxisLinks::Link& row : to.down) {
      for (const AxisLinks::Link& column : to.across) {
        const int64_t place = row.place * from_width_ + column.place;
        visit(to.corner + place * channels_, place, row.weight * column.weight);
      }
    }
  }

 private:
  int64_t from_width_, from_pixels_, images_, channels_, height_, width_;
  AxisLinks down_, across_;
};

/// Stores the sum over each strip's links of terms(operands, strip, offset, weight)(channel).
template <class Terms>
Kernel sum_over_links(const PixelLinks& links, ThreadPool& pool, const Terms& terms) {
  const auto in_type = [&]<class Sum>(Sum /*type*/) -> Kernel {
    return {"resample", 0, [=, &pool](const Operands& at) {
              links.for_strips(pool, [&](const PixelLinks::Strip& to) {
                std::array<Sum, PixelLinks::strip> sums;
                std::fill_n(sums.begin(), to.width, 0);
                links.for_links(to, [&](int64_t offset, int64_t /*place*/, float weight) {
                  const auto term = terms(at, to, offset, weight);
                  for (int64_t c = 0; c < to.width; ++c) sums[c] += term(c);
                });
                float* const result = at.out() + to.offset;
                for (int64_t c = 0; c < to.width; ++c) result[c] = static_cast<float>(sums[c]);
              });
            }};
  };
  return links.most_terms() > most_float_terms ? in_type(double{}) : in_type(float{});
}

Kernel weighted_sums(const PixelLinks& links, ThreadPool& pool) {
  return sum_over_links(
      links, pool, [](const Operands& at, const PixelLinks::Strip& /*to*/, int64_t offset, float weight) {
        return [from = at.in(0) + offset, weight](int64_t c) { return weight * from[c]; };
      });
}

Kernel largest_sources(const PixelLinks& links, ThreadPool& pool) {
  return {"adaptive pool", 0, [=, &pool](const Operands& at) {
            links.for_strips(pool, [&](const PixelLinks::Strip& to) {
              float* const y = at.out() + to.offset;
              int32_t* const winners = at.out<int32_t>(1) + to.offset;
              bool is_first = true;
              links.for_links(to, [&](int64_t offset, int64_t place, float /*weight*/) {
                const float* x = at.in(0) + offset;
                const auto winner = static_cast<int32_t>(place);
                if (std::exchange(is_first, false)) {
                  std::copy_n(x, to.width, y);
                  std::fill_n(winners, to.width, winner);
                  return;
                }
                for (int64_t c = 0; c < to.width; ++c) {
                  const bool wins =
                      (x[c] > y[c]) != std::isnan(x[c]);  // Never both, so this is an eager "or".
                  y[c] = select(wins, x[c], y[c]);
                  winners[c] = select(wins, winner, winners[c]);
                }
              });
            });
          }};
}

Kernel sums_of_won(const PixelLinks& links, ThreadPool& pool) {
  return sum_over_links(
      links, pool, [](const Operands& at, const PixelLinks::Strip& to, int64_t offset, float /*weight*/) {
        return [dy = at.in(0) + offset, winners = at.in<int32_t>(1) + offset,
                own = static_cast<int32_t>(to.place)](int64_t c) {
          return select(winners[c] == own, dy[c], 0.0F);
        };
      });
}

}  // namespace

std::optional<Kernel> resample_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = node.op.as<ops::Resample>()) return weighted_sums({node, *op, true}, pool);
  if (const auto* op = node.op.as<ops::ResampleGrad>()) return weighted_sums({node, *op, false}, pool);
  if (const auto* op = node.op.as<ops::AdaptiveMaxPool>()) return largest_sources({node, *op, true}, pool);
  if (const auto* op = node.op.as<ops::AdaptiveMaxPoolGrad>()) return sums_of_won({node, *op, false}, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
