#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// The steps of a batch of sequences as the rows of one matrix, with no padding.
///
/// The sequences are dealt out to bands, which never meet, so no thread waits for another inside the time
/// loop. In a band they are sorted longest first and stored step by step: the rows of each step adjoin, and
/// are the first few of the step before.
class PackedSequences {
 public:
  PackedSequences(const Context& context, Workspace& workspace, int64_t batch, int64_t time, bool reverse);

  /// Works out the layout for these lengths, or for full ones if null. Returns the number of packed rows.
  int64_t arrange(const Operands& operands, const int64_t* lengths) const;

  struct Sequence {
    int64_t row, length;
  };
  struct Band {
    /// The sequences that have not ended at this step.
    int64_t alive(int64_t step) const;
    int64_t steps() const { return sequences[0].length; }

    std::span<const Sequence> sequences;
    Range packed;
  };
  int64_t band_count() const { return bands_; }
  int64_t widest_band() const { return ceil_div(batch_, bands_); }
  Band band(const Operands& operands, int64_t index) const;

  /// A [batch, time, width] tensor, of float32 or bfloat16.
  struct Padded {
    void* data;
    DType dtype;
    int64_t width;
  };
  /// Between some packed rows' places in such a tensor, and rows of floats.
  void gather(const Operands& operands, const Padded& from, Range rows, const simd::Rows& to,
              bool add = false) const;
  void scatter(const Operands& operands, const simd::Rows& from, Range rows, const Padded& to) const;
  void clear_padding(const Band& band, const Padded& tensor) const;

 private:
  Context context_;
  int64_t batch_, time_;
  bool reverse_;
  int64_t bands_;
  Scratch<Sequence> sorted_, dealt_;
  Scratch<int64_t> band_starts_;
  /// For each packed row, its row in the batch seen as [batch * time, width].
  Scratch<int64_t> places_;
};

}  // namespace plumb::cpu::tuned
