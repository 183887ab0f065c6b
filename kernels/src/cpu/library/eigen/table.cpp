#include "cpu/library/eigen/parts.h"

namespace plumb::cpu::library::PLUMB_ISA {

EigenRoutines make_routines() {  // NOLINT(misc-use-internal-linkage): declared where the builds are listed
  EigenRoutines routines{};
  routines.name = PLUMB_ISA_NAME;
  add_maps(routines);
  add_softmax(routines);
  add_cells(routines);
  add_rows(routines);
  add_updates(routines);
  return routines;
}

}  // namespace plumb::cpu::library::PLUMB_ISA
