#pragma once

#include "cpu/library/arrays.h"
#include "cpu/library/eigen/routines.h"

namespace plumb::cpu::library::PLUMB_ISA {

void add_maps(EigenRoutines& routines);
void add_softmax(EigenRoutines& routines);
void add_cells(EigenRoutines& routines);
void add_rows(EigenRoutines& routines);
void add_updates(EigenRoutines& routines);

/// Eigen's own sum is in float32, which drifts over a long row, so it is given a piece at a time.
template <class Expression>
float sum_of_row(const Expression& x) {
  constexpr Eigen::Index piece = 1024;
  double total = 0;
  Eigen::Index first = 0;
  for (; first + piece < x.size(); first += piece) total += x.segment(first, piece).sum();
  return static_cast<float>(total + x.tail(x.size() - first).sum());
}

}  // namespace plumb::cpu::library::PLUMB_ISA
