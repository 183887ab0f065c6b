#include "plumb/core/local_response_norm.h"

#include <algorithm>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {

Tensor local_response_norm(const TensorArg& x, int64_t size, const LocalResponseOptions& options) {
  require(x.shape().rank() >= 3,
          "local_response_norm({}): the input must be [N, C, ...], with three axes or more", x.type().text());
  require(size > 0, "local_response_norm({}): the size must be positive, not {}", x.type().text(), size);
  const int64_t rows = x.shape()[0];
  const int64_t channels = x.shape()[1];
  // A wider window covers no more.
  const int64_t window = std::min(size, 2 * channels - 1);
  // The pixels become a pool's channels, along which its kernels are quick, and the channels its height.
  const Tensor columns = unsqueeze(transpose(reshape(square(x), {rows, channels, -1}), 1, 2), -1);
  const Tensor pooled = avg_pool2d(columns, {.kernel = {window, 1}, .stride = 1, .padding = {window / 2, 0}});
  const Tensor means = reshape(transpose(slice(pooled, 2, 0, channels), 1, 2), x.shape());
  const Tensor base =
      means * (options.alpha * static_cast<double>(window) / static_cast<double>(size)) + options.k;
  // pow() is far slower, and needed only for a base that may not be positive.
  return options.k > 0 && options.alpha >= 0 ? x * exp(log(base) * -options.beta)
                                             : x / pow(base, options.beta);
}

}  // namespace plumb
