#pragma once

#include "cuda/double/cudnn_convolution.h"

namespace plumb::test::gpu {

/// An operation graph of products, reductions, transpositions and pointwise operations, as attention is given
/// to cuDNN. It computes what the graph says, and does not ask whether cuDNN knows the pattern.
class GeneralGraph {
 public:
  /// Whether this, and not Convolution, is what reads the graph.
  static bool takes(const Descriptor& graph);
  /// Refuses one that reads a virtual tensor before it is made.
  explicit GeneralGraph(const Descriptor& graph);

  /// Those that are not virtual.
  const std::vector<Image>& images() const { return images_; }
  /// `data` has the address of each of the images.
  void run(const std::vector<void*>& data) const;

 private:
  std::vector<std::shared_ptr<const Descriptor>> operations_;
  std::vector<Image> images_;
};

}  // namespace plumb::test::gpu
