#pragma once

#include <memory>
#include <optional>

#include "cpu/emulation.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// Value (i, j) is data[i * row + j * column].
struct StridedMatrix {
  float* data;
  int64_t row, column;

  float* operator[](int64_t i) const { return data + i * row; }
  StridedMatrix from(int64_t i, int64_t j = 0) const { return {data + i * row + j * column, row, column}; }
  StridedMatrix transposed() const { return {data, column, row}; }
};

/// Rows of an operand, in float32 or bfloat16. Only a cache's may be other than contiguous.
struct StoredRows {
  template <class T>
  T* at(int64_t i = 0) const {
    return static_cast<T*>(data) + start + i * row;
  }
  StoredRows from(int64_t i) const { return {data, dtype, start + i * row, row, column, width}; }

  void* data;
  DType dtype;
  int64_t start, row, column, width;
};

/// What a CPU path gives to attention: its arithmetic on tiles that are in cache, on the calling thread.
class TileMath {
 public:
  virtual ~TileMath() = default;

  /// c [m, n] = a [m, k] b [k, n], or c += that. `a` is stored by rows or by columns. The others are stored
  /// by rows, and those of `b` can be read to the end of a cache line.
  struct Product {
    int64_t m, n, k;
    StridedMatrix a, b, c;
    bool accumulate = false;
  };
  virtual void multiply(const Product& product, float* scratch) const = 0;
  virtual int64_t scratch_floats() const { return 0; }
  /// Whether a product rounds its factors to 16 bits.
  virtual bool rounds() const { return false; }
  /// These two copy rows to and from scratch memory. To store bfloat16, a path needs a loop of its own,
  /// and is never asked to add.
  virtual void load(const StoredRows& from, int64_t rows, const StridedMatrix& to) const;
  virtual void store(const StridedMatrix& from, int64_t rows, const StoredRows& to, bool add) const;
  /// From [rows, columns] to [columns, rows], both stored by rows.
  virtual void transpose(const StridedMatrix& from, int64_t rows, int64_t columns,
                         const StridedMatrix& to) const = 0;

  // These three take a row of a tile. They may read it to the end of a cache line, and write zeros there.

  /// Of one score or more. It may pass over NaN.
  virtual float largest(const float* scores, int64_t count) const = 0;
  /// score = exp(score - shift), which is exactly 0 for minus infinity. Returns their sum.
  virtual float exponentiate(float* scores, int64_t count, float shift) const = 0;
  /// score = exp(score - shift - rest), and then gradient = score * (gradient - mean).
  virtual void differentiate(float* scores, float* gradients, int64_t count, float shift, float rest,
                             float mean) const = 0;
  /// `counter` and `key` are the two words that ops::Dropout::bits() mixes, for the first value.
  virtual void drop(float* values, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold,
                    float scale) const = 0;
};

/// For ops::Attention and its gradient: FlashAttention's method, a tile of the scores at a time.
std::optional<Kernel> tiled_attention(const Node& node, ThreadPool& pool,
                                      const std::shared_ptr<const TileMath>& math);
NarrowOperands narrow_operands_of_attention(const Node& node);

}  // namespace plumb::cpu
