#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {

Routines make_routines() {  // NOLINT(misc-use-internal-linkage): declared where the builds are listed
  Routines routines{};
  routines.name = PLUMB_ISA_NAME;
  routines.lanes = lanes;
  routines.panel = panel;
  add_gemm(routines);
  add_packing(routines);
  add_patches(routines);
  add_depthwise(routines);
  add_winograd(routines);
  add_pooling(routines);
  add_normalization(routines);
  add_loss(routines);
  add_cells(routines);
  add_attention(routines);
  add_elementwise(routines);
  add_maps(routines);
  add_updates(routines);
  return routines;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
