#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plumb/core/tensor.h"
#include "plumb/data/image_options.h"

namespace plumb {

/// One sample of an input after a model's first, such as an attention mask.
struct InputFormat {
  std::string name{};
  Shape shape{};
  /// If positive, it is int64, from 0 to below this. Otherwise it is float32.
  int64_t vocabulary = 0;
  /// Whether a binary cross-entropy takes it as its target, so that it must be from 0 to 1.
  bool is_probability = false;

  TensorType type(int64_t rows) const;
};

/// What a model takes and predicts, for one sample.
struct SampleFormat {
  static constexpr size_t max_inputs = 8;

  Shape input{};
  /// If positive, the input is int64 token ids below this. Otherwise it is float32.
  int64_t vocabulary = 0;
  /// If positive, the target is an int64 class below this. Otherwise it is float32 of shape `target`.
  int64_t classes = 0;
  Shape target{};

  // Only imported models set the rest.

  /// The shape of a sample's classes, where it has one for each pixel or token.
  Shape labels{};
  /// A label that is no class, and that the loss passes over.
  std::optional<int64_t> ignored_label{};
  /// False for a loss that needs none, such as an autoencoder's.
  bool has_target = true;
  /// What files may call these, besides `input` and `target`.
  std::string input_name = "input", target_name = "target";
  std::vector<InputFormat> other_inputs{};
  /// See InputFormat::is_probability.
  bool input_is_probability = false, target_is_probability = false;

  /// Whether the target is one probability, which two classes can give as 0 and 1.
  bool is_binary() const { return target_is_probability && target_type(1).shape.count() == 1; }
  TensorType input_type(int64_t rows) const;
  /// Not present() without a target.
  TensorType target_type(int64_t rows) const;
};

struct Batch {
  Tensor input{};
  Tensor target{};
  /// int64 [rows], for texts only: how many of each row's tokens come before the padding.
  Tensor lengths{};
  /// In the order of SampleFormat::other_inputs.
  Tensors other_inputs{};

  int64_t rows() const { return input.shape()[0]; }
  /// A batch with `change(tensor)` in place of each tensor that is defined.
  template <class Change>
  Batch map(Change change) const {
    Batch changed = *this;
    for (Tensor* tensor : {&changed.input, &changed.target, &changed.lengths}) {
      if (tensor->defined()) *tensor = change(*tensor);
    }
    for (Tensor& tensor : changed.other_inputs) tensor = change(tensor);
    return changed;
  }
};

/// (pixel / 255 - mean) / std. Each list is empty, or has one value for all channels, or one for each.
struct Normalization {
  std::vector<double> mean{};
  std::vector<double> std{};

  bool empty() const { return mean.empty() && std.empty(); }
};

/// Random changes to training images, drawn from the seed, the epoch and the position in the epoch.
struct Augmentation {
  /// Pads each side with this many black pixels, then crops back to size, as torchvision's RandomCrop does.
  int64_t crop_padding = 0;
  /// Mirrors half of the images left to right.
  bool flip = false;
  /// It comes before those two, and cuts from an image file at its own size.
  std::optional<ResizedCrop> resized_crop{};

  bool empty() const { return crop_padding == 0 && !flip && !resized_crop; }
};

}  // namespace plumb
