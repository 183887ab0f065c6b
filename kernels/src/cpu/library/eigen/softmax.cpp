#include "cpu/library/eigen/parts.h"

namespace plumb::cpu::library::PLUMB_ISA {
namespace {

using Given = Eigen::Map<const Eigen::ArrayXf>;

/// Eigen's exp stops short of 0, which its square reaches.
void exp_in_place(Floats& values) { values = (values * 0.5F).exp().square(); }

}  // namespace

void add_softmax(EigenRoutines& routines) {
  routines.softmax = {
      .largest = [](const float* x, int64_t count) { return Given(x, count).maxCoeff(); },
      .exponentiate = [](float* x, int64_t count) { Floats(x, count) = Given(x, count).exp(); },
      .sum = [](const float* x, int64_t count) { return sum_of_row(Given(x, count)); }};
  routines.largest = [](const float* scores, int64_t count) {
    return Given(scores, count).maxCoeff<Eigen::PropagateNumbers>();
  };
  routines.exponentiate = [](float* scores, int64_t count, float shift) {
    Floats values(scores, count);
    values -= shift;
    exp_in_place(values);
    return values.sum();
  };
  routines.differentiate = [](float* scores, float* gradients, int64_t count, float shift, float rest,
                              float mean) {
    Floats weights(scores, count);
    Floats dscores(gradients, count);
    weights = weights - shift - rest;
    exp_in_place(weights);
    dscores = weights * (dscores - mean);
  };
}

}  // namespace plumb::cpu::library::PLUMB_ISA
