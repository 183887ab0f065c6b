#include "ctc_row.h"
#include "cuda/code/ctc.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

struct AcrossBlock {
  template <class Body>
  __device__ void operator()(int64_t count, const Body& body) const {
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
  }
};

}  // namespace

PLUMB_KERNEL(align_transcripts, CtcArguments, 256) {
  double* const table = args.tables + blockIdx.x * args.problem.table_values();
  for (int64_t row = blockIdx.x; row < args.problem.rows; row += gridDim.x)
    CtcRow<AcrossBlock>(args.problem, row, table, {}).run();
}

}  // namespace plumb::cuda
