#include "cpu/processor.h"
#include "cpu/tuned/simd/routines.h"

namespace plumb::cpu::simd {

// One for each plumb_simd() in kernels/CMakeLists.txt.
namespace baseline {
Routines make_routines();
}
namespace avx2 {
Routines make_routines();
}
namespace avx512 {
Routines make_routines();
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
