#include "cpu/common/vector_math.h"
#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

struct Math : VectorMath<Vector, Math> {
  PLUMB_INLINE static Vector exp(Vector x) { return PLUMB_ISA::exp(x); }
  PLUMB_INLINE static Vector gaussian(Vector x) { return bounded_exp(x * x * -0.5F); }
  PLUMB_INLINE static Vector tanh(Vector x) { return PLUMB_ISA::tanh(x); }
  PLUMB_INLINE static Vector sigmoid(Vector x) { return PLUMB_ISA::sigmoid(x); }

  /// Kernels take denormals as 0.
  PLUMB_INLINE static Vector log(Vector x) {
    // x = m * 2^e, with m from sqrt(1/2) to sqrt(2).
    const Full::Bits bits = reinterpret_cast<Full::Bits>(x);
    const Full::Ints exponent = reinterpret_cast<Full::Ints>(bits - 0x3f3504f3U) >> 23;
    const Vector f = reinterpret_cast<Vector>(bits - (reinterpret_cast<Full::Bits>(exponent) << 23)) - 1;
    const Vector e = __builtin_convertvector(exponent, Vector);
    // log(1 + f) = 2 atanh(s), and 2s = f - sf, so what the division rounds off hardly counts.
    const Vector s = f / (2 + f);
    const Vector rest = s * s * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
    const Vector y = e * 0x1.62e4p-1F + (f - (s * (f - rest) - e * 0x1.7f7d1cp-20F));
    const Vector outside = x == 0 ? constant(-__builtin_inf()) : x < 0 ? constant(__builtin_nan("")) : x;
    return x > 0 && x < __builtin_inff() ? y : outside;
  }
};

}  // namespace

void add_maps(Routines& routines) { routines.map_of = Math::map_of; }

}  // namespace plumb::cpu::simd::PLUMB_ISA
