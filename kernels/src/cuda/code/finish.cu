#include "cuda/code/finish.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

template <int width, DType type>
__device__ void finish_values(const FinishArguments& args) {
  const Buffer y = fixed<type>(args.y);
  const Finish finish = fixed<type>(args.finish);
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedFinish<width> fetched = fetch<width>(finish, i);
    Floats<width> values = load<width>(y, i);
    if (args.bias.data != nullptr)
      values += load<width>(fixed<type>(args.bias), args.columns.divide(i).remainder);
    store(y, i, finished(values, finish, fetched));
  });
}

}  // namespace

PLUMB_KERNEL_TYPES(finish_product, FinishArguments, 256, 4, 4, finish_values);

}  // namespace plumb::cuda
