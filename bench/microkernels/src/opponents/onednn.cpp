#include <cmath>
#include <fmt/core.h>

#include "opponents/onednn_call.h"
#include "opponents/opponents.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/recurrent.h"

// Declared here because each compiler has an omp.h of its own, and the linter has none.
extern "C" void omp_set_num_threads(int threads) noexcept;

namespace plumb::race {
namespace {

using Call = OneDnnCall;
using Layout = Call::Layout;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

constexpr auto training = dnnl::prop_kind::forward_training;

Layout floats(const Dims& dims, Tag tag) { return {dims, Type::f32, tag}; }
Layout stored(const Shape& shape, Type type = Type::f32) {
  return {Dims(shape.begin(), shape.end()), type,
          std::array{Tag::a, Tag::ab, Tag::abc, Tag::nhwc}.at(shape.rank() - 1)};
}
/// The same sizes, laid out as oneDNN prefers.
Layout any(const Layout& layout) { return {layout.dims(), layout.data_type(), Tag::any}; }
Dims both(Size2 size) { return {size.h, size.w}; }

/// With `packed`, b is laid out as oneDNN prefers. Nothing if that is how it lies already.
std::optional<Call> matmul(const Node& node, const ops::MatMul& op, bool packed) {
  const int64_t m = node.outputs[0].shape[0];
  const int64_t n = node.outputs[0].shape[1];
  const int64_t k = node.inputs[0].shape.count() / m;
  const Type type = node.uses(DType::bfloat16) ? Type::bf16 : Type::f32;
  const Layout a({m, k}, type, op.transpose_a ? Tag::ba : Tag::ab);
  const Layout b({k, n}, type, op.transpose_b ? Tag::ba : Tag::ab);
  const Layout bias = node.inputs[2].present() ? stored({1, n}, type) : Layout();
  const dnnl::matmul::primitive_desc description({a, packed ? any(b) : b, bias, stored({m, n}, type)},
                                                 cpu_engine());
  if (packed && description.weights_desc() == b) return std::nullopt;
  Call call(description);
  call.read(DNNL_ARG_SRC, 0, a);
  call.read(DNNL_ARG_WEIGHTS, 1, b);
  if (node.inputs[2].present()) call.read(DNNL_ARG_BIAS, 2, bias);
  call.write(DNNL_ARG_DST, 0, stored({m, n}, type));
  return call;
}

/// The filters are always laid out as oneDNN prefers, and with `preferred` so are the images.
Call convolution(const Node& node, const ConvGeometry& geometry, bool preferred) {
  const auto [groups, kernel] = std::pair(geometry.groups, geometry.kernel);
  const Layout our_x = stored(geometry.x_shape());
  const Layout our_y = stored(geometry.y_shape());
  const Layout our_weights =
      groups == 1
          ? stored(geometry.weight_shape())
          : floats({groups, geometry.filters / groups, geometry.channels / groups, kernel.h, kernel.w},
                   Tag::gohwi);
  const Layout x = preferred ? any(our_x) : our_x;
  const Layout y = preferred ? any(our_y) : our_y;
  const Layout weights = any(our_weights);
  const bool has_bias = node.op.is<ops::Conv2d>() && node.inputs[2].present();
  const Layout bias = has_bias ? stored({geometry.filters}) : Layout();
  const auto method = preferred ? dnnl::algorithm::convolution_auto : dnnl::algorithm::convolution_direct;
  const Dims stride = both(geometry.stride);
  const Dims gaps{geometry.dilation.h - 1, geometry.dilation.w - 1};
  const Dims padding = both(geometry.padding);
  const dnnl::convolution_forward::primitive_desc forward(
      {training, method, x, weights, bias, y, stride, gaps, padding, padding}, cpu_engine());

  if (node.op.is<ops::Conv2dGradInput>()) {
    Call call(dnnl::convolution_backward_data::primitive_desc(
        {method, x, weights, y, stride, gaps, padding, padding}, cpu_engine(), forward));
    call.read(DNNL_ARG_DIFF_DST, 0, our_y);
    call.read(DNNL_ARG_WEIGHTS, 1, our_weights);
    call.write(DNNL_ARG_DIFF_SRC, 0, our_x);
    return call;
  }
  if (node.op.is<ops::Conv2dGradWeight>()) {
    Call call(dnnl::convolution_backward_weights::primitive_desc(
        {method, x, weights, y, stride, gaps, padding, padding}, cpu_engine(), forward));
    call.read(DNNL_ARG_DIFF_DST, 0, our_y);
    call.read(DNNL_ARG_SRC, 1, our_x);
    call.write(DNNL_ARG_DIFF_WEIGHTS, 0, our_weights);
    return call;
  }
  Call call(forward);
  call.read(DNNL_ARG_SRC, 0, our_x);
  call.read(DNNL_ARG_WEIGHTS, 1, our_weights);
  if (has_bias) call.read(DNNL_ARG_BIAS, 2, bias);
  call.write(DNNL_ARG_DST, 0, our_y);
  return call;
}

Call pooling(const Node& node, const PoolGeometry& geometry) {
  const bool is_max = node.op.is<ops::MaxPool, ops::MaxPoolGrad>();
  const auto method = is_max ? dnnl::algorithm::pooling_max : dnnl::algorithm::pooling_avg_include_padding;
  const Layout x = stored(geometry.x_shape());
  const Layout y = stored(geometry.y_shape());
  // oneDNN's workspace holds the same taps as Plumb's winners, in fewer bits.
  const Layout winners = stored(geometry.y_shape(), Type::s32);
  const auto [stride, kernel, padding] =
      std::array{both(geometry.stride), both(geometry.kernel), both(geometry.padding)};
  const dnnl::pooling_forward::primitive_desc forward(
      {training, method, x, y, stride, kernel, padding, padding}, cpu_engine());
  if (node.op.is<ops::MaxPool, ops::AvgPool>()) {
    Call call(forward);
    call.read(DNNL_ARG_SRC, 0, x);
    call.write(DNNL_ARG_DST, 0, y);
    if (is_max) call.write(DNNL_ARG_WORKSPACE, 1, winners);
    return call;
  }
  Call call(dnnl::pooling_backward::primitive_desc({method, x, y, stride, kernel, padding, padding},
                                                   cpu_engine(), forward));
  call.read(DNNL_ARG_DIFF_DST, 0, y);
  if (is_max) call.read(DNNL_ARG_WORKSPACE, 1, winners);
  call.write(DNNL_ARG_DIFF_SRC, 0, x);
  return call;
}

/// The input as oneDNN's norms see it.
Layout normalized(const Node& node) {
  const Shape& x = node.inputs[0].shape;
  return node.op.is<ops::BatchNorm, ops::BatchNormGrad>() ? stored(x) : stored({x.count() / x[-1], x[-1]});
}

dnnl::normalization_flags affine() {
  return dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
}

template <class Forward>
Call norm(const Node& node, double eps) {
  const Layout x = normalized(node);
  Call call(typename Forward::primitive_desc({training, x, static_cast<float>(eps), affine()}, cpu_engine()));
  call.read(DNNL_ARG_SRC, 0, x);
  call.read(DNNL_ARG_SCALE, 1, stored(node.inputs[1].shape));
  call.read(DNNL_ARG_SHIFT, 2, stored(node.inputs[2].shape));
  call.write(DNNL_ARG_DST, 0, x);
  call.write(DNNL_ARG_MEAN, 1, stored(node.outputs[1].shape));
  call.after = [=, variances = call.keep(DNNL_ARG_VARIANCE)](const Operands& at) {
    const int64_t count = node.outputs[1].shape.count();
    const double terms = static_cast<double>(node.inputs[0].shape.count()) / static_cast<double>(count);
    for (int64_t i = 0; i < count; ++i) {
      at.out(2)[i] = static_cast<float>(1 / std::sqrt(variances[i] + eps));
      const auto* batch = node.op.as<ops::BatchNorm>();
      if (batch == nullptr) continue;
      at.in(3)[i] += static_cast<float>(batch->momentum * (at.out(1)[i] - at.in(3)[i]));
      at.in(4)[i] += static_cast<float>(batch->momentum * (variances[i] * terms / (terms - 1) - at.in(4)[i]));
    }
  };
  return call;
}

template <class Forward, class Backward>
Call norm_gradient(const Node& node) {
  const Layout x = normalized(node);
  const Layout weights = stored(node.inputs[2].shape);
  // Plumb's inverse deviations have epsilon in them already.
  constexpr float eps = 0;
  const typename Forward::primitive_desc forward({training, x, eps, affine()}, cpu_engine());
  Call call(typename Backward::primitive_desc({dnnl::prop_kind::backward, x, x, eps, affine()}, cpu_engine(),
                                              forward));
  call.read(DNNL_ARG_DIFF_DST, 0, x);
  call.read(DNNL_ARG_SRC, 1, x);
  call.read(DNNL_ARG_SCALE, 2, weights);
  call.keep(DNNL_ARG_SHIFT);
  call.read(DNNL_ARG_MEAN, 3, stored(node.inputs[3].shape));
  call.before = [count = node.inputs[4].shape.count(),
                 variances = call.keep(DNNL_ARG_VARIANCE)](const Operands& at) {
    for (int64_t i = 0; i < count; ++i) variances[i] = 1 / (at.in(4)[i] * at.in(4)[i]);
  };
  call.write(DNNL_ARG_DIFF_SRC, 0, x);
  call.write(DNNL_ARG_DIFF_SCALE, 1, weights);
  call.write(DNNL_ARG_DIFF_SHIFT, 2, weights);
  return call;
}

std::optional<Call> lstm(const Node& node, const ops::Recurrence& op) {
  using enum ops::Recurrence::Input;
  if (op.cell != Cell::lstm || node.inputs[lengths].present() || node.inputs[initial_h].present())
    return std::nullopt;
  const Shape& shape = node.inputs[x].shape;
  const int64_t hidden = node.inputs[weight_hh].shape[1];
  const Layout input = floats({shape[1], shape[0], shape[2]}, Tag::ntc);
  const Layout sequence = floats({shape[1], shape[0], hidden}, Tag::ntc);
  const Layout state = floats({1, 1, shape[0], hidden}, Tag::ldnc);
  const Layout input_weights = floats({1, 1, shape[2], 4, hidden}, Tag::ldgoi);
  const Layout hidden_weights = floats({1, 1, hidden, 4, hidden}, Tag::ldgoi);
  const Layout bias = floats({1, 1, 4, hidden}, Tag::ldgo);
  const auto direction = op.reverse ? dnnl::rnn_direction::unidirectional_right2left
                                    : dnnl::rnn_direction::unidirectional_left2right;
  const dnnl::lstm_forward::primitive_desc description(
      {training, direction, any(input), state, state, any(input_weights), any(hidden_weights), bias,
       any(sequence), state, state},
      cpu_engine());
  const auto read_weights = [&](Call& call) {
    call.read(DNNL_ARG_SRC_LAYER, x, input);
    call.read(DNNL_ARG_WEIGHTS_LAYER, weight_ih, input_weights);
    call.read(DNNL_ARG_WEIGHTS_ITER, weight_hh, hidden_weights);
  };
  Call forward(description);
  read_weights(forward);
  forward.before = [=, sum = forward.keep(DNNL_ARG_BIAS)](const Operands& at) {
    for (int64_t i = 0; i < 4 * hidden; ++i) sum[i] = at.in(bias_ih)[i] + at.in(bias_hh)[i];
  };
  // The first states are given as zeros: without them, oneDNN 2.6 gets weight_hh's gradient wrong.
  for (const int argument : {DNNL_ARG_SRC_ITER, DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_ITER_C, DNNL_ARG_WORKSPACE})
    forward.keep(argument);
  if (node.op.is<ops::Recurrent>()) {
    forward.write(DNNL_ARG_DST_LAYER, 0, sequence);
    forward.write(DNNL_ARG_DST_ITER, 1, state);
    return forward;
  }

  for (const int argument : {DNNL_ARG_DST_LAYER, DNNL_ARG_DST_ITER}) forward.keep(argument);
  Call call(dnnl::lstm_backward::primitive_desc({dnnl::prop_kind::backward,
                                                 direction,
                                                 any(input),
                                                 state,
                                                 state,
                                                 any(input_weights),
                                                 any(hidden_weights),
                                                 bias,
                                                 any(sequence),
                                                 state,
                                                 state,
                                                 any(input),
                                                 state,
                                                 state,
                                                 any(input_weights),
                                                 any(hidden_weights),
                                                 bias,
                                                 any(sequence),
                                                 state,
                                                 state},
                                                cpu_engine(), description));
  read_weights(call);
  for (const int argument : {DNNL_ARG_BIAS, DNNL_ARG_SRC_ITER, DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_LAYER,
                             DNNL_ARG_DST_ITER, DNNL_ARG_DST_ITER_C, DNNL_ARG_WORKSPACE})
    call.share(argument, forward);
  for (const int argument : {DNNL_ARG_DIFF_SRC_ITER, DNNL_ARG_DIFF_SRC_ITER_C, DNNL_ARG_DIFF_DST_LAYER,
                             DNNL_ARG_DIFF_DST_ITER, DNNL_ARG_DIFF_DST_ITER_C})
    call.keep(argument);
  if (node.inputs[d_sequence].present()) call.read(DNNL_ARG_DIFF_DST_LAYER, d_sequence, sequence);
  if (node.inputs[d_last].present()) call.read(DNNL_ARG_DIFF_DST_ITER, d_last, state);
  call.write(DNNL_ARG_DIFF_SRC_LAYER, x, input);
  // oneDNN adds to the weights' gradients. They start as zeros, and only the first run's are looked at.
  call.write(DNNL_ARG_DIFF_WEIGHTS_LAYER, weight_ih, input_weights);
  call.write(DNNL_ARG_DIFF_WEIGHTS_ITER, weight_hh, hidden_weights);
  call.before = [=](const Operands& at) mutable {
    forward.run(at);
    for (const size_t weight : {weight_ih, weight_hh})
      std::fill_n(at.out(weight), node.inputs[weight].shape.count(), 0);
  };
  call.after = [=, gradient = call.keep(DNNL_ARG_DIFF_BIAS)](const Operands& at) {
    for (const size_t output : {bias_ih, bias_hh}) std::copy_n(gradient, 4 * hidden, at.out(output));
  };
  return call;
}

/// The part that these ops have in common, if the node is one of them.
template <class Base, class... Ops>
const Base* as_one_of(const Node& node) {
  const Base* found = nullptr;
  ((found = node.op.is<Ops>() ? node.op.as<Ops>() : found), ...);
  return found;
}

Contenders contenders_for(const Node& node) {
  using BatchNorm = dnnl::batch_normalization_forward;
  using LayerNorm = dnnl::layer_normalization_forward;
  Contenders contenders;
  const auto add = [&](const std::string& layouts, const std::function<std::optional<Call>()>& make) {
    try {
      if (std::optional<Call> call = make()) contenders.push_back(Call::contender(layouts, std::move(*call)));
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) throw;
    }
  };
  if (const auto* op = node.op.as<ops::MatMul>()) {
    add("plain", [&] { return matmul(node, *op, false); });
    add("packed", [&] { return matmul(node, *op, true); });
  }
  if (const auto* op =
          as_one_of<ops::Convolution, ops::Conv2d, ops::Conv2dGradInput, ops::Conv2dGradWeight>(node)) {
    add("preferred", [&] { return convolution(node, op->geometry, true); });
    add("plain", [&] { return convolution(node, op->geometry, false); });
  }
  if (const auto* op =
          as_one_of<ops::Pooling, ops::MaxPool, ops::MaxPoolGrad, ops::AvgPool, ops::AvgPoolGrad>(node))
    add("plain", [&] { return pooling(node, op->geometry); });
  if (const auto* op = as_one_of<ops::Recurrence, ops::Recurrent, ops::RecurrentGrad>(node))
    add("preferred", [&] { return lstm(node, *op); });
  if (const auto* op = node.op.as<ops::BatchNorm>(); op != nullptr && op->training)
    add("plain", [&] { return norm<BatchNorm>(node, op->eps); });
  if (const auto* op = node.op.as<ops::BatchNormGrad>(); op != nullptr && op->training)
    add("plain", [&] { return norm_gradient<BatchNorm, dnnl::batch_normalization_backward>(node); });
  if (const auto* op = node.op.as<ops::LayerNorm>())
    add("plain", [&] { return norm<LayerNorm>(node, op->eps); });
  if (node.op.is<ops::LayerNormGrad>())
    add("plain", [&] { return norm_gradient<LayerNorm, dnnl::layer_normalization_backward>(node); });
  return contenders;
}

}  // namespace

Library onednn(int threads) {
  omp_set_num_threads(threads);
  const dnnl::version_t& version = *dnnl::version();
  return {"onednn",
          fmt::format("oneDNN {}.{}.{}, on OpenMP's threads; its primitives are timed without reorders",
                      version.major, version.minor, version.patch),
          contenders_for, /*has_bfloat16_gemm=*/true};
}

}  // namespace plumb::race
