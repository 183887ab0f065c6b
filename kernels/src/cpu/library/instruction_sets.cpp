#include "cpu/library/eigen/routines.h"
#include "cpu/processor.h"

namespace plumb::cpu::library {

// One for each plumb_instruction_set() in kernels/CMakeLists.txt.
namespace baseline {
EigenRoutines make_routines();
}
namespace avx2 {
EigenRoutines make_routines();
}
namespace avx512 {
EigenRoutines make_routines();
}

std::vector<const EigenRoutines*> supported_eigen_routines() {
  std::vector<const EigenRoutines*> supported;
#ifdef __x86_64__
  if (has_avx512()) {
    static const EigenRoutines routines = avx512::make_routines();
    supported.push_back(&routines);
  }
  if (has_avx2()) {
    static const EigenRoutines routines = avx2::make_routines();
    supported.push_back(&routines);
  }
#endif
  static const EigenRoutines routines = baseline::make_routines();
  supported.push_back(&routines);
  return supported;
}

}  // namespace plumb::cpu::library
