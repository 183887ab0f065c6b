#pragma once

#include <array>
#include <limits>
#include <string_view>
#include <type_traits>

#include "plumb/models/workload.h"

// The keys of a workload file, stated once for both reading and writing. fields(visit, object) calls
// visit(key, member, rule) for each key of an object, "type" and a layer's "name" aside.

namespace plumb {

struct Rule {
  bool required = false;
  /// The range of a number, or of each number in a list.
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  /// The key is not in use, so it is left out when writing.
  bool unused = false;
};

constexpr double max_size = std::numeric_limits<int32_t>::max();
constexpr double max_steps = 1e15;
constexpr Rule required{.required = true};
constexpr Rule required_size{.required = true, .least = 1, .most = max_size};
constexpr Rule optional_size{.least = 1, .most = max_size};
constexpr Rule optional_padding{.least = 0, .most = max_size};
constexpr Rule optional_share{.least = 0, .most = 1};

// The names of enumerators and of a variant's alternatives, in their order.

constexpr auto names_of(Loss /*tag*/) { return std::to_array<std::string_view>({"cross_entropy", "mse"}); }
constexpr auto names_of(RecurrentOutput /*tag*/) {
  return std::to_array<std::string_view>({"last", "sequence"});
}
constexpr auto names_of(Schedule::Kind /*tag*/) {
  return std::to_array<std::string_view>({"constant", "step", "cosine", "one_cycle"});
}
constexpr auto names_of(Resizing::Filter /*tag*/) { return Resizing::filter_names; }
constexpr auto names_of(TokenLabels /*tag*/) { return std::to_array<std::string_view>({"next", "same"}); }
constexpr auto names_of(Init /*tag*/) {
  return std::to_array<std::string_view>(
      {"pytorch", "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_normal"});
}
constexpr auto names_of(const OptimizerOptions& /*tag*/) {
  return std::to_array<std::string_view>({"adam", "adamw", "sgd", "rmsprop"});
}
template <class... Kinds>
constexpr auto names_of(const std::variant<Kinds...>& /*tag*/) {
  return std::array{Kinds::type...};
}

template <class T, class... Choices>
concept OneOf = (std::is_same_v<T, Choices> || ...);

template <class Keyless>
  requires std::is_empty_v<Keyless>
void fields(auto& /*visit*/, Keyless& /*layer*/) {}

void fields(auto& visit, spec::Linear& layer) {
  visit("features", layer.features, required_size);
  visit("bias", layer.options.bias);
}

void fields(auto& visit, spec::Conv2d& layer) {
  visit("channels", layer.channels, required_size);
  visit("kernel", layer.options.kernel, required_size);
  visit("stride", layer.options.stride, optional_size);
  visit("padding", layer.options.padding, optional_padding);
  visit("dilation", layer.options.dilation, optional_size);
  visit("groups", layer.options.groups, optional_size);
  visit("bias", layer.options.bias);
}

void fields(auto& visit, OneOf<spec::MaxPool2d, spec::AvgPool2d> auto& layer) {
  PoolOptions& options = layer.options;
  visit("kernel", options.kernel, required_size);
  options.stride = options.stride.value_or(options.kernel);
  visit("stride", *options.stride, optional_size);
  visit("padding", options.padding, optional_padding);
}

void fields(auto& visit, spec::BatchNorm& layer) {
  visit("momentum", layer.settings.momentum, optional_share);
  visit("eps", layer.settings.eps, {.least = 0});
}

void fields(auto& visit, spec::LayerNorm& layer) { visit("eps", layer.settings.eps, {.least = 0}); }

void fields(auto& visit, spec::Dropout& layer) {
  visit("rate", layer.rate, {.required = true, .least = 0, .most = 1});
}

void fields(auto& visit, spec::Embedding& layer) {
  visit("vocabulary", layer.vocabulary, required_size);
  visit("features", layer.features, required_size);
}

void fields(auto& visit, OneOf<spec::LSTM, spec::GRU> auto& layer) {
  visit("hidden", layer.hidden, required_size);
  visit("output", layer.options.output);
  visit("bidirectional", layer.options.bidirectional);
}

void fields(auto& visit, spec::Residual& layer) {
  visit("body", layer.body, required);
  visit("shortcut", layer.shortcut);
}

void fields(auto& visit, spec::Concat& layer) { visit("branches", layer.branches, required); }

// Optimisers and schedules have ranges of their own, in validate().

void fields(auto& visit, OneOf<AdamOptions, AdamWOptions> auto& adam) {
  visit("lr", adam.lr);
  visit("betas", adam.betas);
  visit("eps", adam.eps);
  visit("weight_decay", adam.weight_decay);
  visit("amsgrad", adam.amsgrad);
  visit("maximize", adam.maximize);
}

void fields(auto& visit, SgdOptions& sgd) {
  visit("lr", sgd.lr);
  visit("momentum", sgd.momentum);
  visit("dampening", sgd.dampening);
  visit("weight_decay", sgd.weight_decay);
  visit("nesterov", sgd.nesterov);
  visit("maximize", sgd.maximize);
}

void fields(auto& visit, RmsPropOptions& rmsprop) {
  visit("lr", rmsprop.lr);
  visit("alpha", rmsprop.alpha);
  visit("eps", rmsprop.eps);
  visit("weight_decay", rmsprop.weight_decay);
  visit("momentum", rmsprop.momentum);
  visit("centered", rmsprop.centered);
  visit("maximize", rmsprop.maximize);
}

void fields(auto& visit, Schedule& schedule) {
  visit("type", schedule.kind, required);
  visit("warmup_steps", schedule.warmup_steps, {.least = 0, .most = max_steps});
  visit("total_steps", schedule.total_steps,
        {.least = 1, .most = max_steps, .unused = schedule.total_steps == 0});
  if (schedule.kind == Schedule::step) {
    visit("step_size", schedule.step_size, {.required = true, .least = 1, .most = max_steps});
    visit("gamma", schedule.gamma);
  } else if (schedule.kind == Schedule::cosine) {
    visit("final_factor", schedule.final_factor);
  } else if (schedule.kind == Schedule::one_cycle) {
    visit("pct_start", schedule.pct_start);
    visit("div_factor", schedule.div_factor);
    visit("final_div_factor", schedule.final_div_factor);
  }
}

void fields(auto& visit, ResizedCrop& crop) {
  visit("scale", crop.scale);
  visit("ratio", crop.ratio);
  visit("filter", crop.filter);
}

void fields(auto& visit, Augmentation& augment) {
  visit("resized_crop", augment.resized_crop, {.unused = !augment.resized_crop});
  visit("crop", augment.crop_padding, optional_padding);
  visit("flip", augment.flip);
}

void fields(auto& visit, Normalization& normalize) {
  visit("mean", normalize.mean, required);
  visit("std", normalize.std, required);
}

void fields(auto& visit, Resizing& resize) {
  visit("filter", resize.filter);
  visit("crop", resize.crop, {.unused = !resize.crop});
}

void fields(auto& visit, NamedGroup& group) {
  visit("parameters", group.parameters, required);
  visit("lr_scale", group.lr_scale, {.least = 0});
  visit("weight_decay", group.weight_decay, {.least = 0, .unused = !group.weight_decay});
}

void fields(auto& visit, Workload& workload) {
  Schedule& schedule = workload.update.schedule;
  visit("name", workload.name, {.unused = workload.name.empty()});
  visit("graph", workload.graph, {.unused = !workload.graph});
  if (workload.graph) {
    visit("random_ops", workload.random_ops, {.unused = workload.random_ops});
    visit("tokenizer", workload.texts.tokenizer, {.unused = workload.texts.tokenizer.empty()});
    visit("token_labels", workload.texts.token_labels, {.unused = !workload.texts.token_labels});
  } else {
    visit("input", workload.input, required_size);
    visit("layers", workload.layers, required);
    visit("loss", workload.loss, required);
  }
  visit("optimizer", workload.optimizer);
  visit("batch", workload.batch, optional_size);
  if (!workload.graph) visit("init", workload.init, {.unused = workload.init == Init::pytorch});
  visit("clip_norm", workload.update.clip_norm, {.unused = !workload.update.clip_norm});
  visit("schedule", schedule, {.unused = schedule.kind == Schedule::constant && schedule.warmup_steps == 0});
  visit("resize", workload.images.resize, {.unused = !workload.images.resize});
  visit("pixel_range", workload.images.pixel_range,
        {.least = 0, .most = PixelRange::most, .unused = !workload.images.pixel_range});
  visit("augment", workload.augment, {.unused = workload.augment.empty()});
  visit("normalize", workload.normalize, {.unused = workload.normalize.empty()});
  visit("ignored_weights", workload.ignored_weights, {.unused = workload.ignored_weights.empty()});
  visit("parameter_groups", workload.parameter_groups, {.unused = workload.parameter_groups.empty()});
  visit("freeze", workload.freeze, {.unused = workload.freeze.empty()});
}

}  // namespace plumb
