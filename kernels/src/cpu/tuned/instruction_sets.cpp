#include "cpu/processor.h"
#include "cpu/tuned/simd/routines.h"

namespace plumb::cpu::simd {

// One for each plumb_simd() and plumb_pairs() in kernels/CMakeLists.txt.
namespace baseline {
Routines make_routines();
}
namespace avx2 {
Routines make_routines();
}
namespace avx512 {
Routines make_routines();
}
namespace avx512_bf16 {
PairRoutines make_pair_routines();
}

const PairRoutines* supported_pair_routines() {
#ifdef __x86_64__
  if (has_avx512_bf16()) {
    static const PairRoutines routines = avx512_bf16::make_pair_routines();
    return &routines;
  }
#endif
  return nullptr;
}

std::vector<const Routines*> supported_routines() {
  std::vector<const Routines*> supported;
#ifdef __x86_64__
  if (has_avx512()) {
    static const Routines routines = avx512::make_routines();
    supported.push_back(&routines);
  }
  if (has_avx2()) {
    static const Routines routines = avx2::make_routines();
    supported.push_back(&routines);
  }
#endif
  static const Routines routines = baseline::make_routines();
  supported.push_back(&routines);
  return supported;
}

}  // namespace plumb::cpu::simd
