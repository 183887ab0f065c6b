#pragma once

#include <algorithm>
#include <array>

#include "cpu/thread_pool.h"
#include "lines.h"

namespace plumb::cpu::common {

constexpr int64_t most_block_lines = 256;

/// Where some neighbouring lines of one array are. Either each line is contiguous, or the lines are side by
/// side.
template <bool contiguous>
struct LineBlock {
  int64_t operator()(int64_t line, int64_t place) const {
    return first + (contiguous ? line * length + place : place * inner + line);
  }

  /// The same lines in an array whose axis has another length.
  LineBlock with_length(int64_t other) const { return {outer, column, lines, other, inner}; }
  /// As many lines, alone in an array.
  LineBlock packed() const { return {0, 0, lines, length, contiguous ? 1 : lines}; }

  /// Calls body(line, place) in memory order, in which the places of each line rise.
  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t slow = 0; slow < (contiguous ? lines : length); ++slow) {
      for (int64_t fast = 0; fast < (contiguous ? length : lines); ++fast)
        body(contiguous ? slow : fast, contiguous ? fast : slow);
    }
  }

  /// Combines term(line, place) over each line, in a fixed order.
  template <class T, class Term, class Combine>
  void fold(T* results, T start, const Term& term, const Combine& combine) const {
    std::fill_n(results, lines, start);
    if constexpr (contiguous) {
      // One chain would wait for each step, and could not be vectorised.
      constexpr int64_t chains = 16;
      for (int64_t line = 0; line < lines; ++line) {
        T result = start;
        int64_t place = 0;
        if (length >= chains) {
          std::array<T, chains> parts;
          parts.fill(start);
          for (; place + chains <= length; place += chains) {
#pragma GCC unroll 1
            for (int64_t i = 0; i < chains; ++i) parts[i] = combine(parts[i], term(line, place + i));
          }
          for (const T part : parts) result = combine(result, part);
        }
        for (; place < length; ++place) result = combine(result, term(line, place));
        results[line] = result;
      }
    } else {
      for_each(
          [&](int64_t line, int64_t place) { results[line] = combine(results[line], term(line, place)); });
    }
  }

  int64_t outer, column, lines, length, inner;
  int64_t first = outer * length * inner + column;
};

/// Cuts lines into blocks that stay in cache, by their shape alone.
class LineBlocks {
 public:
  /// `longest` is the length of the longest operand.
  LineBlocks(const Lines& lines, int64_t longest)
      : inner_(lines.inner),
        length_(longest),
        run_(inner_ == 1 ? lines.count : inner_),
        // Lines that are side by side share cache lines.
        block_(
            std::min(run_, std::clamp<int64_t>(grain_for(longest), inner_ == 1 ? 1 : 16, most_block_lines))),
        blocks_in_run_(ceil_div(run_, block_)),
        blocks_(lines.count / run_ * blocks_in_run_) {}

  /// The most in one block.
  int64_t values() const { return block_ * length_; }

  /// Calls body(a LineBlock of the longest operand, thread) for each block.
  template <class Body>
  void run(ThreadPool& pool, const Body& body) const {
    const int64_t share = grain_for(values());
    pool.run(ceil_div(blocks_, share), [&](int64_t task, int thread) {
      for (int64_t block = task * share; block < std::min(blocks_, (task + 1) * share); ++block) {
        const int64_t start = block % blocks_in_run_ * block_;
        const int64_t lines = std::min(block_, run_ - start);
        if (inner_ == 1) {
          body(LineBlock<true>{start, 0, lines, length_, 1}, thread);
        } else {
          body(LineBlock<false>{block / blocks_in_run_, start, lines, length_, inner_}, thread);
        }
      }
    });
  }

 private:
  int64_t inner_, length_;
  /// How many lines in a row are evenly spaced.
  int64_t run_;
  int64_t block_, blocks_in_run_, blocks_;
};

/// make(T{}) for the type in which the CPU holds such values. A bool is a byte that is 0 or 1.
template <class Make>
auto with_element_type(DType dtype, const Make& make) {
  if (dtype == DType::float32) return make(float{});
  if (dtype == DType::int64) return make(int64_t{});
  if (dtype == DType::int32) return make(int32_t{});
  return make(uint8_t{});
}

/// What values of type T are summed in. Integers wrap around.
template <class T>
using TotalOf = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

}  // namespace plumb::cpu::common
