#include "cpu/tuned/convolution.h"
#include "cpu/tuned/gemm.h"

namespace plumb::cpu::tuned {
namespace {

/// A convolution as one GEMM on all its patches, for when those are few beside the weights, or are the input.
/// In bfloat16 they must be the input.
template <class T>
class WholeGemm {
 public:
  WholeGemm(const Node& node, const ConvGeometry& geometry, Direction direction, const Context& context,
            Workspace& workspace)
      : node_(node),
        direction_(direction),
        context_(context),
        images_{geometry, geometry.batch, geometry.channels, geometry.channels},
        pixels_(geometry.batch * geometry.output.area()),
        depth_(geometry.kernel.area() * geometry.channels),
        filters_(geometry.filters),
        are_input_(is_pointwise(geometry)),
        row_(are_input_ ? depth_ : patch_row(depth_, context)),
        gemm_(context, workspace),
        patches_(workspace.add<T>(are_input_ ? 0 : pixels_ * row_)) {}

  void operator()(const Operands& operands) const {
    switch (direction_) {
      case Direction::forward:
        return gemm_(operands, {.m = pixels_,
                                .n = filters_,
                                .k = depth_,
                                .a = gather(operands, operands.in<T>(0)),
                                .b = {operands.in<T>(1), 1, depth_},
                                .c = operands.out<T>(),
                                .c_row = filters_,
                                .epilogue = epilogue_of<T>(node_, operands, operands.in(2))});
      case Direction::grad_weight:
        return gemm_(operands, {.m = filters_,
                                .n = depth_,
                                .k = pixels_,
                                .a = {operands.in<T>(0), 1, filters_},
                                .b = gather(operands, operands.in<T>(1)),
                                .c = operands.out<T>(),
                                .c_row = depth_});
      case Direction::grad_input:
        gemm_(operands, {.m = pixels_,
                         .n = depth_,
                         .k = filters_,
                         .a = {operands.in<T>(0), filters_, 1},
                         .b = {operands.in<T>(1), depth_, 1},
                         .c = are_input_ ? operands.out<T>() : patches_.at(operands),
                         .c_row = row_,
                         .epilogue = are_input_ ? epilogue_of<T>(node_, operands) : simd::EpilogueOf<T>{}});
        if constexpr (std::is_same_v<T, float>) {
          if (!are_input_) scatter(operands);
        }
    }
  }

 private:
  simd::MatrixOf<BFloat16> gather(const Operands& /*operands*/, const BFloat16* x) const {
    return {x, row_, 1};
  }

  simd::Matrix gather(const Operands& operands, const float* x) const {
    if (are_input_) return {x, row_, 1};
    context_.pool.for_ranges(pixels_, grain_for(depth_), [&](int64_t begin, int64_t end) {
      context_.simd.gather_patches(images_, x, begin, end - begin, patches_.at(operands) + begin * row_,
                                   row_);
    });
    return {patches_.at(operands), row_, 1};
  }

  void scatter(const Operands& operands) const {
    const int64_t values = images_.window.input.area() * images_.channels;
    const int64_t pixels = images_.window.output.area();
    context_.pool.run(images_.count, [&](int64_t image, int) {
      float* const dx = operands.out<T>() + image * values;
      std::fill_n(dx, values, 0.0F);
      context_.simd.add_patches(images_, patches_.at(operands) + image * pixels * row_, row_, image * pixels,
                                pixels, operands.out<T>());
      apply_epilogue(node_, context_, operands, {image * values, (image + 1) * values});
    });
  }

  Node node_;
  Direction direction_;
  Context context_;
  simd::Images images_;
  int64_t pixels_, depth_, filters_;
  bool are_input_;
  int64_t row_;
  Gemm<T> gemm_;
  Scratch<T> patches_;
};

}  // namespace

Kernel whole_gemm_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                              const Context& context) {
  return with_activation_type(node, [&]<class T> {
    Workspace workspace;
    const WholeGemm<T> run(node, geometry, direction, context, workspace);
    return workspace.kernel("whole gemm", run);
  });
}

}  // namespace plumb::cpu::tuned
