#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cpu/thread_pool.h"

namespace plumb::cpu::library {

/// The processor for which OpenBLAS chose its kernels.
std::string blas_core_name();
/// Such as "OpenBLAS 0.3.21 (Haswell)".
std::string blas_description();
/// A sentence if OpenBLAS's kernels for that core use narrower vectors than the instruction set has.
std::optional<std::string> old_blas_kernels(std::string_view core, std::string_view instruction_set);

/// While any of these lives, OpenBLAS works on the calling thread alone, so that it does not compete with our
/// pool.
class SerialBlas {
 public:
  SerialBlas();
  ~SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
};

/// c [m, n] = a [m, k] * b [k, n] on row-major matrices. `a` and `b` are transposed first, as asked.
struct Gemm {
  int64_t m, n, k;
  bool transpose_a = false;
  bool transpose_b = false;
  /// The distance between rows as they are stored.
  int64_t a_stride = transpose_a ? m : k;
  int64_t b_stride = transpose_b ? k : n;
  int64_t c_stride = n;
  /// Adds to c instead of overwriting it.
  bool accumulate = false;

  /// Throws InputError for a size that BLAS cannot take. Call it while planning: a running kernel must not
  /// throw.
  Gemm checked() const;
  Gemm with_rows(int64_t rows) const;

  /// On the calling thread. `bias`, if any, is added to each row, in place of what c held.
  void run(const float* a, const float* b, float* c, const float* bias = nullptr) const;
  /// The same, with the longer side of c split among the pool's threads.
  void run(ThreadPool& pool, const float* a, const float* b, float* c, const float* bias = nullptr) const;
};

}  // namespace plumb::cpu::library
