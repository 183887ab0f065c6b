#pragma once

#include "ctc_problem.h"
#include "cuda/code/operands.h"

namespace plumb::cuda {

/// A block takes a row at a time, and has a table of its own.
struct CtcArguments {
  CtcProblem problem;
  double* tables;
};
extern const Entry<CtcArguments> align_transcripts;

}  // namespace plumb::cuda
