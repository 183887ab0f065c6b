#include "cuda/code/patches.h"

#include "cuda/epilogue_pass.h"
#include "cuda/gemm.h"
#include "cuda/kernels.h"
#include "cuda/sum.h"
#include "workspace.h"

// cuDNN is slow on images with few channels, which it pads or reorders first. A matrix of their patches is
// small, and its product with the filters is quick.

namespace plumb::cuda {
namespace {

constexpr size_t most_patch_algorithms = 2;

/// The windows of some images, as the rows of a matrix.
class PatchMatrix {
 public:
  PatchMatrix(const Value& images, const Window& window)
      : rows(images.shape[0] * window.output.area()),
        columns(round_up(images.shape[1] * window.kernel.area(), PatchArguments::width)),
        planned_{{nullptr, images.dtype},
                 {nullptr, images.dtype},
                 window,
                 static_cast<int>(images.shape[1]),
                 Divisor(columns / PatchArguments::width),
                 Divisor(window.output.w),
                 Divisor(window.output.h),
                 rows * columns / PatchArguments::width} {}

  size_t bytes() const { return rows * columns * size_of(planned_.images.type); }

  void enqueue(const Context& context, void* images, void* patches) const {
    PatchArguments arguments = planned_;
    arguments.images.data = images;
    arguments.patches.data = patches;
    const Entry<PatchArguments>& entry = gather_patches.of(Packing::of(planned_.images.type));
    const int64_t filling = int64_t{2} * entry.resident_blocks * context.multiprocessors;
    context.launch(entry, std::min(ceil_div(planned_.count, entry.threads), filling), arguments, 8 * columns);
  }

  int64_t rows, columns;

 private:
  PatchArguments planned_;
};

bool suits_patches(const ConvGeometry& geometry, const PatchMatrix& patches) {
  // A tap's place has 16 bits, and a row's taps must fit in shared memory.
  const auto side = [&](int64_t Size2::* axis) { return geometry.input.*axis + 2 * geometry.padding.*axis; };
  return geometry.groups == 1 && geometry.channels < PatchArguments::width && patches.columns <= 4096 &&
         std::max(side(&Size2::h), side(&Size2::w)) < 1 << 13 && patches.bytes() <= 256 << 20;
}

std::vector<Kernel> patch_products(const Node& node, const Context& context, const ConvGeometry& geometry,
                                   const PatchMatrix& patches) {
  // Each filter is an image with one window, so this fills up its row.
  const PatchMatrix filters(node.inputs[1], Window::over(geometry.kernel, geometry.kernel, 1, 0));
  const DType type = node.outputs[0].dtype;
  const EpiloguePass rest(node, /*adds_bias=*/false, *FixedEpilogue::of(node));
  const GemmProblem problem{.m = patches.rows,
                            .n = filters.rows,
                            .k = patches.columns,
                            .transpose_b = true,
                            .operand_type = type,
                            .result_type = type,
                            .tf32 = node.tf32,
                            .has_bias = node.inputs[2].present()};
  std::vector<Kernel> kernels;
  for (const Gemm& gemm : Gemm::candidates(context, problem, most_patch_algorithms)) {
    Workspace workspace;
    const Scratch a = workspace.add(patches.bytes());
    const Scratch b = workspace.add(filters.bytes());
    const Scratch for_product = workspace.add(gemm.workspace_bytes());
    const auto enqueue = [=](const Operands& at) {
      filters.enqueue(context, at.inputs[1], b.at(at));
      patches.enqueue(context, at.inputs[0], a.at(at));
      gemm.enqueue({a.at(at), b.at(at), at.outputs[0], nullptr, at.inputs[2], for_product.at(at)});
      rest.enqueue(context, at);
    };
    kernels.push_back({"patches, " + gemm.name(), workspace.bytes(), enqueue,
                       node.inputs[0].bytes() + patches.bytes() + rest.moved_bytes()});
  }
  return kernels;
}

std::vector<Kernel> patch_gradients(const Node& node, const Context& context, const ConvGeometry& geometry,
                                    const PatchMatrix& patches) {
  const GemmProblem problem{.m = geometry.filters,
                            .n = patches.columns,
                            .k = patches.rows,
                            .transpose_a = true,
                            .operand_type = node.inputs[0].dtype,
                            .tf32 = node.tf32};
  // A sum over no axis leaves out the filling, and rounds.
  const Shape filters{problem.m, geometry.channels * geometry.kernel.area()};
  const Value filled{{filters, DType::float32}, -1, false, View{{problem.n, 1}, 0, problem.m * problem.n}};
  const Sum crop(context, filled, {{filters, node.outputs[0].dtype}}, {1});
  std::vector<Kernel> kernels;
  for (const Gemm& gemm : Gemm::candidates(context, problem, most_patch_algorithms)) {
    Workspace workspace;
    const Scratch b = workspace.add(patches.bytes());
    const Scratch y = workspace.add(filled.buffer().bytes());
    const Scratch for_product = workspace.add(std::max(gemm.workspace_bytes(), crop.workspace_bytes()));
    const auto enqueue = [=](const Operands& at) {
      patches.enqueue(context, at.inputs[1], b.at(at));
      gemm.enqueue({.a = at.inputs[0], .b = b.at(at), .y = y.at(at), .workspace = for_product.at(at)});
      crop.enqueue({y.at(at), DType::float32}, output_of(node, at), for_product.at(at));
    };
    kernels.push_back(
        {"patches, " + gemm.name(), workspace.bytes(), enqueue, node.inputs[1].bytes() + patches.bytes()});
  }
  return kernels;
}

}  // namespace

std::vector<Kernel> patch_kernels(const Node& node, const Context& context, const ConvGeometry& geometry) {
  const bool is_forward = node.op.is<ops::Conv2d>();
  if (!is_forward && !node.op.is<ops::Conv2dGradWeight>()) return {};
  const PatchMatrix patches(node.inputs[is_forward ? 0 : 1], geometry);
  if (!suits_patches(geometry, patches)) return {};
  return (is_forward ? patch_products : patch_gradients)(node, context, geometry, patches);
}

}  // namespace plumb::cuda
