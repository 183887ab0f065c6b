#include "cpu/library/eigen/parts.h"

namespace plumb::cpu::library::PLUMB_ISA {
namespace {

/// What a rule works on. `gradient` is a scaled copy, which it may change.
class Share {
  alignas(64) float copy_[UpdatePiece::max_length];
  const UpdatePiece& piece_;

 public:
  Share(const UpdatePiece& piece, float scale)
      : piece_(piece), weight(piece.weight, piece.length), gradient(copy_, piece.length) {
    gradient = scale * Eigen::Map<const Eigen::ArrayXf>(piece.gradient, piece.length);
  }

  Floats slot(int index) const { return {piece_.slots[index], piece_.length}; }
  void decay(double rate) {
    if (rate != 0) gradient += static_cast<float>(rate) * weight;
  }

  Floats weight, gradient;
};

/// Eigen's own square root is an approximation that turns infinity into NaN.
template <class Expression>
auto exact_sqrt(const Expression& x) {
  return x.unaryExpr([](float value) { return __builtin_sqrtf(value); });
}

void blend(Floats average, double keep, const auto& value) {
  average = static_cast<float>(keep) * average + static_cast<float>(1 - keep) * value;
}

void adam(const ops::AdamRule& rule, const UpdateStep& step, const UpdatePiece& piece) {
  const auto steps = static_cast<double>(step.steps);
  const auto step_size = static_cast<float>(step.rate / (1 - std::pow(rule.beta1, steps)));
  const auto correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, steps)));
  Share share(piece, step.scale);
  if (rule.decoupled) {
    share.weight *= static_cast<float>(1 - step.rate * rule.weight_decay);
  } else {
    share.decay(rule.weight_decay);
  }
  blend(share.slot(0), rule.beta1, share.gradient);
  blend(share.slot(1), rule.beta2, share.gradient.square());
  if (rule.amsgrad) {
    share.slot(2) = share.slot(2).binaryExpr(share.slot(1), [](float a, float b) { return a > b ? a : b; });
  }
  share.gradient = exact_sqrt(share.slot(rule.amsgrad ? 2 : 1));
  share.weight -= step_size * share.slot(0) / (share.gradient * correction + static_cast<float>(rule.eps));
}

void sgd(const ops::SgdRule& rule, const UpdateStep& step, const UpdatePiece& piece) {
  Share share(piece, step.scale);
  share.decay(rule.weight_decay);
  if (rule.momentum != 0) {
    const auto momentum = static_cast<float>(rule.momentum);
    Floats buffer = share.slot(0);
    if (step.steps == 1) {
      buffer = share.gradient;
    } else {
      buffer = momentum * buffer + static_cast<float>(1 - rule.dampening) * share.gradient;
    }
    if (rule.nesterov) {
      share.gradient += momentum * buffer;
    } else {
      share.gradient = buffer;
    }
  }
  share.weight -= static_cast<float>(step.rate) * share.gradient;
}

void rms_prop(const ops::RmsPropRule& rule, const UpdateStep& step, const UpdatePiece& piece) {
  Share share(piece, step.scale);
  share.decay(rule.weight_decay);
  blend(share.slot(0), rule.alpha, share.gradient.square());
  if (rule.centered) {
    blend(share.slot(2), rule.alpha, share.gradient);
    share.gradient /= exact_sqrt(share.slot(0) - share.slot(2).square()) + static_cast<float>(rule.eps);
  } else {
    share.gradient /= exact_sqrt(share.slot(0)) + static_cast<float>(rule.eps);
  }
  if (rule.momentum != 0) {
    share.slot(1) = static_cast<float>(rule.momentum) * share.slot(1) + share.gradient;
    share.gradient = share.slot(1);
  }
  share.weight -= static_cast<float>(step.rate) * share.gradient;
}

}  // namespace

void add_updates(EigenRoutines& routines) {
  routines.sum_of_squares = [](float* x, int64_t count) { return Floats(x, count).square().sum(); };
  routines.adam = adam;
  routines.sgd = sgd;
  routines.rms_prop = rms_prop;
}

}  // namespace plumb::cpu::library::PLUMB_ISA
