#include "cpu/library/eigen/parts.h"

// What norms, biases and depthwise convolutions do to one row of channels.

namespace plumb::cpu::library::PLUMB_ISA {
namespace {

template <class Expression>
float mean_of_row(const Expression& x) {
  return sum_of_row(x) / static_cast<float>(x.size());
}

Moments layer_norm(float* y, float* x, float* weight, float* bias, int64_t count, bool centered, double eps) {
  const Floats row(x, count);
  const auto mean_about = [&](float pivot, int64_t first) {
    return pivot + mean_of_row(row.head(first) - pivot);
  };
  // A long row's mean is small beside its values, and would be lost in the rounding of a pivot far from it.
  const float mean = centered ? mean_about(mean_about(row[0], (count + 7) / 8), count) : 0;
  const auto inverse_std = static_cast<float>(1 / std::sqrt(mean_of_row((row - mean).square()) + eps));
  Floats(y, count) = (row - mean) * inverse_std * Floats(weight, count) + Floats(bias, count);
  return {mean, inverse_std};
}

void layer_norm_back(float* dx, float* dy, float* x, float* weight, Moments moments, int64_t count,
                     bool centered) {
  const Floats row(x, count);
  const auto normalized = (row - moments.mean) * moments.inverse_std;
  Floats result(dx, count);
  result = Floats(dy, count) * Floats(weight, count);
  const float offset = centered ? mean_of_row(result) : 0;
  const float slope = mean_of_row(result * normalized);
  result = (result - offset - normalized * slope) * moments.inverse_std;
}

}  // namespace

void add_rows(EigenRoutines& routines) {
  routines.add = [](float* total, float* x, int64_t n) { Floats(total, n) += Floats(x, n); };
  routines.add_product = [](float* total, float* a, float* b, int64_t n) {
    Floats(total, n) += Floats(a, n) * Floats(b, n);
  };
  routines.add_square = [](float* total, float* x, float* mean, int64_t n) {
    Floats(total, n) += (Floats(x, n) - Floats(mean, n)).square();
  };
  routines.add_moment = [](float* total, float* dy, float* x, float* mean, int64_t n) {
    Floats(total, n) += Floats(dy, n) * (Floats(x, n) - Floats(mean, n));
  };
  routines.add_normalized = [](float* total, float* dy, float* x, Moments moments, int64_t n) {
    Floats(total, n) += Floats(dy, n) * ((Floats(x, n) - moments.mean) * moments.inverse_std);
  };
  routines.normalize = [](float* y, float* x, float* mean, float* scale, float* bias, int64_t n) {
    Floats(y, n) = (Floats(x, n) - Floats(mean, n)) * Floats(scale, n) + Floats(bias, n);
  };
  routines.normalize_back = [](float* dx, float* dy, float* x, float* mean_dy, float* mean, float* slope,
                               float* scale, int64_t n) {
    Floats(dx, n) =
        (Floats(dy, n) - Floats(mean_dy, n) - (Floats(x, n) - Floats(mean, n)) * Floats(slope, n)) *
        Floats(scale, n);
  };
  routines.layer_norm = layer_norm;
  routines.layer_norm_back = layer_norm_back;
}

}  // namespace plumb::cpu::library::PLUMB_ISA
