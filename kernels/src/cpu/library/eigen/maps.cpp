#include "cpu/common/vector_math.h"
#include "cpu/library/eigen/parts.h"

namespace plumb::cpu::library::PLUMB_ISA {
namespace {

using Vector = float __attribute__((vector_size(PLUMB_LANES * sizeof(float))));

struct EigenMath : VectorMath<Vector, EigenMath> {
  using Lanes = Eigen::Array<float, PLUMB_LANES, 1>;

  static Lanes unpacked(Vector x) {
    Lanes lanes;
    __builtin_memcpy(lanes.data(), &x, sizeof(x));
    return lanes;
  }
  static Vector packed(const Lanes& lanes) {
    Vector y;
    __builtin_memcpy(&y, lanes.data(), sizeof(y));
    return y;
  }

  static Vector exp(Vector x) { return packed(unpacked(x).exp()); }
  static Vector log(Vector x) { return packed(unpacked(x).log()); }
  static Vector tanh(Vector x) { return packed(unpacked(x).tanh()); }
  static Vector sin(Vector x) { return packed(unpacked(x).sin()); }
  static Vector cos(Vector x) { return packed(unpacked(x).cos()); }
};

}  // namespace

void add_maps(EigenRoutines& routines) { routines.map_of = EigenMath::map_of; }

}  // namespace plumb::cpu::library::PLUMB_ISA
