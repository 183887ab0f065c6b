#include "cuda/code/epilogue.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

template <int width, DType type>
__device__ void epilogue_values(const EpilogueArguments& args) {
  const Buffer y = fixed<type>(args.y);
  const Epilogue epilogue = fixed<type>(args.epilogue);
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedEpilogue<width> fetched = fetch<width>(epilogue, i);
    Floats<width> values = load<width>(y, i);
    if (args.bias.data != nullptr)
      values += load<width>(fixed<type>(args.bias), args.columns.divide(i).remainder);
    store(y, i, with_epilogue(values, epilogue, fetched));
  });
}

}  // namespace

PLUMB_KERNEL_TYPES(apply_epilogue, EpilogueArguments, 256, 4, 4, epilogue_values);

}  // namespace plumb::cuda
