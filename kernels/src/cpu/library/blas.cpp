#include "cpu/library/blas.h"

#include <cblas.h>
#include <fmt/core.h>
#include <limits>
#include <mutex>

#include "plumb/core/error.h"

namespace plumb::cpu::library {
namespace {

/// OpenBLAS has one thread count for the whole process: the first holder saves it and the last restores it.
struct BlasThreads {
  std::mutex mutex;
  int holders = 0;
  int saved = 1;
};
constinit BlasThreads blas_threads;

/// A smaller share of a product takes less time than handing it to another thread.
constexpr int64_t min_products_per_task = 1 << 17;

}  // namespace

std::string blas_core_name() { return openblas_get_corename(); }

std::string blas_description() {
  // The options that it was built with follow the name and the version.
  const std::string_view config = openblas_get_config();
  return fmt::format("{} ({})", config.substr(0, config.find(' ', config.find(' ') + 1)), blas_core_name());
}

std::optional<std::string> old_blas_kernels(std::string_view core, std::string_view instruction_set) {
  // A build for one processor gives the name in capitals.
  const auto is_one_of = [&](std::initializer_list<std::string_view> cores) {
    return std::ranges::any_of(cores, [&](std::string_view known) {
      return std::ranges::equal(core, known, {}, ::tolower, ::tolower);
    });
  };
  // Listing the old cores, and not the new, leaves those of later releases unflagged.
  const bool lacks_avx2 = is_one_of({"Prescott", "Core2", "Penryn", "Dunnington", "Nehalem", "Atom", "Nano",
                                     "Sandybridge", "Opteron", "Opteron_SSE3", "Barcelona", "Bobcat",
                                     "Bulldozer", "Piledriver", "Steamroller", "Generic"});
  const bool lacks_avx512 = lacks_avx2 || is_one_of({"Haswell", "Zen", "Excavator"});
  if (!(instruction_set == "AVX2" && lacks_avx2) && !(instruction_set == "AVX-512" && lacks_avx512))
    return std::nullopt;
  return fmt::format(
      "OpenBLAS runs its kernels for {}, which do not use this processor's {}. Set OPENBLAS_CORETYPE={}, or "
      "install a newer OpenBLAS.",
      core, instruction_set, instruction_set == "AVX2" ? "Haswell" : "SkylakeX");
}

SerialBlas::SerialBlas() {
  const std::scoped_lock lock(blas_threads.mutex);
  if (blas_threads.holders++ > 0) return;
  blas_threads.saved = openblas_get_num_threads();
  openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::scoped_lock lock(blas_threads.mutex);
  if (--blas_threads.holders == 0) openblas_set_num_threads(blas_threads.saved);
}

Gemm Gemm::checked() const {
  constexpr int64_t limit = std::numeric_limits<blasint>::max();
  const int64_t largest = std::max({m, n, k, a_stride, b_stride, c_stride});
  if (largest > limit) {
    throw InputError(fmt::format("the library kernels need a matrix side of {}, but BLAS takes at most {}",
                                 largest, limit));
  }
  return *this;
}

Gemm Gemm::with_rows(int64_t rows) const {
  Gemm part = *this;
  part.m = rows;
  return part;
}

void Gemm::run(const float* a, const float* b, float* c, const float* bias) const {
  if (bias) {
    for (int64_t row = 0; row < m; ++row) std::copy_n(bias, n, c + row * c_stride);
  }
  const auto size = [](int64_t value) { return static_cast<blasint>(value); };
  cblas_sgemm(CblasRowMajor, transpose_a ? CblasTrans : CblasNoTrans, transpose_b ? CblasTrans : CblasNoTrans,
              size(m), size(n), size(k), 1, a, size(a_stride), b, size(b_stride), bias || accumulate ? 1 : 0,
              c, size(c_stride));
}

void Gemm::run(ThreadPool& pool, const float* a, const float* b, float* c, const float* bias) const {
  // One task a thread, since each packs the whole of the other operand again.
  const int64_t side = std::max(m, n);
  const int64_t smallest = ceil_div(min_products_per_task, std::min(m, n) * k);
  const int64_t share = round_up(std::max(ceil_div(side, pool.size()), smallest), 8);
  pool.run(ceil_div(side, share), [&](int64_t task, int) {
    const int64_t first = task * share;
    Gemm part = *this;
    if (m >= n) {
      part.m = std::min(share, m - first);
      part.run(a + first * (transpose_a ? 1 : a_stride), b, c + first * c_stride, bias);
    } else {
      part.n = std::min(share, n - first);
      part.run(a, b + first * (transpose_b ? b_stride : 1), c + first, bias ? bias + first : nullptr);
    }
  });
}

}  // namespace plumb::cpu::library
