#pragma once

#include "cuda/code/normalization.h"
#include "cuda/code/walk.h"

// Each way takes three launches: sums down parts of each channel, their totals, and a sweep over the values.

namespace plumb::cuda {

/// Samples of `pixels` rows by `channels`, each cut into `parts` of `part_rows` rows.
struct GroupTiling {
  int64_t samples, part_rows, groups;
  Divisor pixels, channels, parts, group_channels;
  /// A row for each group of each sample, with a column for each part of each of its channels.
  RowTiling of_groups;
  /// [samples, parts, channels], for each of two sums.
  float* partials[2];
  /// [samples, groups], for each of two terms that the sweep needs.
  float* terms[2];
};

struct GroupNormArguments : NormOperands {
  GroupTiling tiling;
};
extern const Packings<GroupNormArguments> sum_group_moments, normalize_groups;
extern const Entry<GroupNormArguments> find_group_statistics;

struct GroupNormGradArguments : NormGradOperands {
  GroupTiling tiling;
  /// A row for each channel, with a column for each part of each sample.
  RowTiling of_channels;
};
extern const Packings<GroupNormGradArguments> sum_group_products, differentiate_groups;
/// Also `dweight` and `dbias`.
extern const Entry<GroupNormGradArguments> find_group_slopes;

}  // namespace plumb::cuda
