#pragma once

#include <cmath>

#include "ctc_problem.h"
#include "plumb/core/ops/elementwise_math.h"

namespace plumb {

/// One row of an ops::Ctc, for the CPU and for a GPU. It works in logarithms, and in double, since they grow
/// with the frames. A state is one of the row's labels, or a blank beside one.
///
/// for_each(count, body) must call body(i) for each i below `count`, and return once all calls have. Threads
/// that share a row all call run().
template <class ForEach>
class CtcRow {
 public:
  PLUMB_ELEMENTWISE CtcRow(const CtcProblem& problem, int64_t row, double* table, ForEach for_each)
      : problem_(problem),
        for_each_(for_each),
        scores_(problem.log_probs + row * problem.time * problem.classes),
        labels_(problem.targets + row * problem.most_labels),
        loss_(problem.losses + row),
        gradient_(problem.gradient + row * problem.time * problem.classes),
        table_(table),
        frames_(problem.input_lengths[row]),
        label_count_(problem.target_lengths[row]) {}

  PLUMB_ELEMENTWISE void run() const {
    if (!is_in_range()) return fill(NAN, problem_.time);
    const double likelihood = go_forwards();
    if (likelihood == -INFINITY) return problem_.zero_infinity ? fill(0, 0) : fill(INFINITY, frames_);
    fill(static_cast<float>(-likelihood), 0);
    if (!problem_.needs_gradient) return;
    go_backwards();
    for_each_(frames_ * problem_.classes, [&](int64_t i) { gradient_[i] = std::exp(scores_[i]); });
    for_each_(frames_, [&](int64_t t) { subtract_posteriors(t, likelihood); });
  }

 private:
  PLUMB_ELEMENTWISE static double log_of_sum(double a, double b, double c) {
    const double largest = a > b ? (a > c ? a : c) : (b > c ? b : c);
    const double shift = largest == -INFINITY ? 0 : largest;
    return shift + std::log(std::exp(a - shift) + std::exp(b - shift) + std::exp(c - shift));
  }

  PLUMB_ELEMENTWISE bool is_in_range() const {
    bool all =
        frames_ >= 0 && frames_ <= problem_.time && label_count_ >= 0 && label_count_ <= problem_.most_labels;
    for (int64_t i = 0; all && i < label_count_; ++i) all = labels_[i] >= 0 && labels_[i] < problem_.classes;
    return all;
  }

  PLUMB_ELEMENTWISE int64_t states() const { return 2 * label_count_ + 1; }
  PLUMB_ELEMENTWISE int64_t class_of(int64_t state) const {
    return state % 2 == 0 ? problem_.blank : labels_[state / 2];
  }
  PLUMB_ELEMENTWISE double score(int64_t t, int64_t state) const {
    return scores_[t * problem_.classes + class_of(state)];
  }
  PLUMB_ELEMENTWISE double* frame(int64_t t) const { return table_ + t * states(); }

  /// Of the paths that come to a state from `others`, a neighbouring frame. `way` is -1 for the frame before.
  PLUMB_ELEMENTWISE double arriving(const double* others, int64_t state, int64_t way) const {
    const int64_t near = state + way;
    const int64_t far = near + way;
    const bool skips = far >= 0 && far < states() && class_of(far) != class_of(state);
    return log_of_sum(others[state], near >= 0 && near < states() ? others[near] : -INFINITY,
                      skips ? others[far] : -INFINITY);
  }

  /// Sets the loss, and the gradient to NaN in the first frames and to 0 in the others.
  PLUMB_ELEMENTWISE void fill(float loss, int64_t undefined_frames) const {
    for_each_(1, [&](int64_t) { *loss_ = loss; });
    for_each_(problem_.needs_gradient ? problem_.time * problem_.classes : 0,
              [&](int64_t i) { gradient_[i] = i < undefined_frames * problem_.classes ? NAN : 0; });
  }

  /// Fills the table with the paths up to each state, and returns the target's log-likelihood.
  PLUMB_ELEMENTWISE double go_forwards() const {
    if (frames_ == 0) return label_count_ == 0 ? 0 : -INFINITY;
    for (int64_t t = 0; t < frames_; ++t) {
      for_each_(states(), [&](int64_t s) {
        frame(t)[s] = score(t, s) + (t > 0 ? arriving(frame(t - 1), s, -1) : s < 2 ? 0 : -INFINITY);
      });
    }
    // A path ends in the last blank, or in the label before it.
    return arriving(frame(frames_ - 1), states() - 1, -1);
  }

  /// Extends those paths to the end. The two frames past the table's last take turns to hold the extensions.
  PLUMB_ELEMENTWISE void go_backwards() const {
    for (int64_t t = frames_ - 1; t >= 0; --t) {
      for_each_(states(), [&](int64_t s) {
        const double onwards = t + 1 < frames_     ? arriving(frame(frames_ + (t + 1) % 2), s, 1)
                               : s + 2 >= states() ? 0
                                                   : -INFINITY;
        frame(frames_ + t % 2)[s] = onwards + score(t, s);
        frame(t)[s] += onwards;
      });
    }
  }

  PLUMB_ELEMENTWISE void subtract_posteriors(int64_t t, double likelihood) const {
    float* const slopes = gradient_ + t * problem_.classes;
    double of_blanks = 0;
    for (int64_t s = 0; s < states(); ++s) {
      const float posterior = std::exp(static_cast<float>(frame(t)[s] - likelihood));
      if (s % 2 == 0) {
        of_blanks += posterior;
      } else {
        slopes[class_of(s)] -= posterior;
      }
    }
    slopes[problem_.blank] -= static_cast<float>(of_blanks);
  }

  const CtcProblem& problem_;
  ForEach for_each_;
  const float* scores_;
  const int64_t* labels_;
  float *loss_, *gradient_;
  double* table_;
  int64_t frames_, label_count_;
};

}  // namespace plumb
