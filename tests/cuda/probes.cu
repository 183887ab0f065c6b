#include "cuda/code/prelude.cuh"
#include "cuda/probes.h"

namespace plumb::cuda {

PLUMB_KERNEL(barrier_for_some, Destination, 64) {
  if (threadIdx.x < 40) __syncthreads();
  args.values[0] = 1;
}

PLUMB_KERNEL(shuffle_for_some, Destination, 64) {
  if (threadIdx.x % 2 == 0) args.values[0] = warp_sum(1.0F);
}

PLUMB_KERNEL(count_every_third, Destination, 64) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const unsigned ballot = __ballot_sync(0xffffffff, threadIdx.x % 3 == 0);
  if (threadIdx.x % warp_threads == 0) atomicAdd(&count, std::popcount(ballot));
  __syncthreads();
  args.values[0] = static_cast<float>(count);
}

PLUMB_KERNEL(stale_shared_memory, Destination, 64) {
  __shared__ float value;
  if (blockIdx.x == 0) value = 1;
  __syncthreads();
  args.values[blockIdx.x] = value;
}

PLUMB_KERNEL(unordered_read, Destination, 64) {
  __shared__ float value;
  if (threadIdx.x == 0) value = 1;
  if (threadIdx.x == blockDim.x - 1) args.values[0] = value;
}

}  // namespace plumb::cuda
