#pragma once

#include <cstdint>
#include <vector>

#include "cpu/common/map.h"
#include "cpu/cross_entropy.h"
#include "plumb/core/ops/update.h"

// Eigen picks its instructions as it is compiled, so this folder is compiled once for each instruction set.
// Its sources call no inline function but Eigen's and their own, since the linker keeps one copy of each.

namespace plumb::cpu::library {

/// What one step of one row of a recurrent layer keeps for its gradient.
struct Kept {
  /// On the way in, the input's share of each gate, with its bias; afterwards, the activated gates.
  float* gates;
  /// An LSTM's new cell state, or the recurrent share of a GRU's candidate.
  float* extra;
  /// The hidden state that the step began with.
  float* previous;
  int64_t hidden;
};

/// A piece of one weight, small enough to stay in the first-level cache through a rule's several passes.
struct UpdatePiece {
  static constexpr int64_t max_length = 1024;

  float* weight;
  const float* gradient;
  /// Null where the rule has no use for one.
  float* slots[3];
  int64_t length;
};

struct UpdateStep {
  /// It counts this step too.
  int64_t steps;
  double rate;
  /// Multiplies the gradients.
  float scale;
};

struct Moments {
  float mean, inverse_std;
};

struct EigenRoutines {
  const char* name;
  MapOf map_of;

  SoftmaxLoops softmax;
  /// As TileMath's of the same names.
  float (*largest)(const float* scores, int64_t count);
  float (*exponentiate)(float* scores, int64_t count, float shift);
  void (*differentiate)(float* scores, float* gradients, int64_t count, float shift, float rest, float mean);

  /// `recurrent` is the hidden state's share of each gate, with its bias. They advance `hidden` and `cell`.
  void (*lstm_step)(const Kept& kept, float* recurrent, float* hidden, float* cell);
  void (*gru_step)(const Kept& kept, float* recurrent, float* hidden);
  /// They take `d_hidden` and `d_cell` back, except for what passes through the recurrent weights.
  void (*lstm_step_back)(const Kept& kept, float* previous_cell, float* d_hidden, float* d_cell,
                         float* d_gates);
  /// The reset gate makes the gradients of the input's share and of the recurrent share differ.
  void (*gru_step_back)(const Kept& kept, float* d_hidden, float* d_gates, float* d_recurrent);

  /// total += x
  void (*add)(float* total, float* x, int64_t count);
  /// total += a * b
  void (*add_product)(float* total, float* a, float* b, int64_t count);
  /// total += (x - mean)^2
  void (*add_square)(float* total, float* x, float* mean, int64_t count);
  /// total += dy * (x - mean)
  void (*add_moment)(float* total, float* dy, float* x, float* mean, int64_t count);
  /// total += dy * (x - mean) * inverse_std
  void (*add_normalized)(float* total, float* dy, float* x, Moments moments, int64_t count);
  /// y = (x - mean) * scale + bias
  void (*normalize)(float* y, float* x, float* mean, float* scale, float* bias, int64_t count);
  /// dx = (dy - mean_dy - (x - mean) * slope) * scale
  void (*normalize_back)(float* dx, float* dy, float* x, float* mean_dy, float* mean, float* slope,
                         float* scale, int64_t count);
  /// RMS norm is not `centered`.
  Moments (*layer_norm)(float* y, float* x, float* weight, float* bias, int64_t count, bool centered,
                        double eps);
  void (*layer_norm_back)(float* dx, float* dy, float* x, float* weight, Moments moments, int64_t count,
                          bool centered);

  float (*sum_of_squares)(float* x, int64_t count);
  void (*adam)(const ops::AdamRule& rule, const UpdateStep& step, const UpdatePiece& piece);
  void (*sgd)(const ops::SgdRule& rule, const UpdateStep& step, const UpdatePiece& piece);
  void (*rms_prop)(const ops::RmsPropRule& rule, const UpdateStep& step, const UpdatePiece& piece);
};

/// Those that this processor can run, the widest first.
std::vector<const EigenRoutines*> supported_eigen_routines();

}  // namespace plumb::cpu::library
