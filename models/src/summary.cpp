#include <algorithm>
#include <fmt/format.h>
#include <map>

#include "layer_shapes.h"
#include "naming.h"
#include "plumb/layers/containers.h"
#include "plumb/models/imported.h"

namespace plumb {
namespace {

constexpr size_t max_layers = 10'000;
constexpr int64_t max_parameters = int64_t{1} << 31;

/// One sample on its way through the model.
struct Flow {
  Shape shape;
  /// No layer has touched it yet, so it may be token ids.
  bool is_input = false;
};

/// Follows a sample through the layers, filling in a Summary.
class Walk {
 public:
  explicit Walk(Summary& summary) : summary_(summary) {}

  Flow through(const spec::Layers& layers, const std::string& scope, int depth, Flow flow) {
    for (size_t position = 0; position < layers.size(); ++position) {
      const spec::Layer& layer = layers[position];
      if (summary_.layers.size() == max_layers) {
        throw InputError(fmt::format("a workload may have at most {} layers", max_layers));
      }
      const size_t row = summary_.layers.size();
      const std::string name = layer.name.empty() ? name_within(scope, position) : layer.name;
      const std::string label = layer_label(name, layer.type_name());
      summary_.layers.push_back(
          {.name = name, .type = layer.type_name(), .depth = depth, .input = flow.shape});

      // Inner layers are walked outside with_label(), since their errors have labels of their own.
      if (const auto* residual = std::get_if<spec::Residual>(&layer.kind)) {
        const Flow body = through(residual->body, name_within(name, "body"), depth + 1, flow);
        const Flow shortcut = through(residual->shortcut, name_within(name, "shortcut"), depth + 1, flow);
        flow = {with_label(label, [&] { return add(body, shortcut); })};
      } else if (const auto* concat = std::get_if<spec::Concat>(&layer.kind)) {
        std::vector<Flow> branches;
        branches.reserve(concat->branches.size());
        for (const spec::Layers& branch : concat->branches) {
          branches.push_back(
              through(branch, name_within(name_within(name, "branches"), branches.size()), depth + 1, flow));
        }
        flow = {with_label(label, [&] { return join(branches); })};
      } else {
        flow = {with_label(label, [&] { return apply(layer, flow, summary_.layers[row]); })};
      }
      summary_.layers[row].output = flow.shape;
    }
    return flow;
  }

 private:
  /// The first layer to use the model's input decides whether it is token ids or values.
  void use(const Flow& flow, bool as_tokens) {
    if (as_tokens && !(flow.is_input && input_is_tokens_.value_or(true))) {
      throw InputError("it takes token ids, so it must come first, directly on an input of [time]");
    }
    if (!flow.is_input) return;
    if (!as_tokens && input_is_tokens_.value_or(false)) {
      throw InputError("the model's input is token ids, so it must pass through an embedding first");
    }
    input_is_tokens_ = as_tokens;
  }

  Shape apply(const spec::Layer& layer, const Flow& flow, LayerSummary& row) {
    const auto* embedding = std::get_if<spec::Embedding>(&layer.kind);
    use(flow, embedding != nullptr);
    if (embedding != nullptr) {
      int64_t& vocabulary = summary_.format.vocabulary;
      vocabulary = vocabulary == 0 ? embedding->vocabulary : std::min(vocabulary, embedding->vocabulary);
    }
    const LayerShape result = shape_of(layer.kind, flow.shape);
    row.parameters = result.parameters;
    summary_.parameters += result.parameters;
    if (summary_.parameters > max_parameters) {
      throw InputError(fmt::format("it brings the model to {} parameters, but the limit is {}",
                                   summary_.parameters, max_parameters));
    }
    return result.output;
  }

  Shape add(const Flow& body, const Flow& shortcut) {
    use(body, /*as_tokens=*/false);
    use(shortcut, /*as_tokens=*/false);
    if (body.shape != shortcut.shape) {
      throw InputError(
          fmt::format("its body gives {} and its shortcut {}, but they must be equal to be added",
                      body.shape.text(), shortcut.shape.text()));
    }
    return body.shape;
  }

  Shape join(const std::vector<Flow>& branches) {
    if (branches.empty() || branches.size() > max_layers) {
      throw InputError(fmt::format("it must have 1 to {} branches, not {}", max_layers, branches.size()));
    }
    const Shape& first = branches[0].shape;
    const int axis = Concat::channel_axis(SampleFormat{first}.input_type(1).shape) - 1;
    int64_t channels = 0;
    for (size_t i = 0; i < branches.size(); ++i) {
      use(branches[i], /*as_tokens=*/false);
      const Shape& shape = branches[i].shape;
      if (shape.rank() != first.rank() || shape.with(axis, 1) != first.with(axis, 1)) {
        throw InputError(
            fmt::format("branch 0 gives {} and branch {} gives {}, but only the channels may differ",
                        first.text(), i, shape.text()));
      }
      channels += shape[axis];
    }
    return first.with(axis, channels);
  }

  Summary& summary_;
  std::optional<bool> input_is_tokens_;
};

/// Whether `name` starts with a word that a layer uses for one of its tensors.
bool starts_as_tensor(std::string_view name) {
  const std::string_view word = name.substr(0, name.find('.'));
  constexpr auto words = std::to_array<std::string_view>(
      {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"});
  return std::ranges::find(words, word) != words.end() || word.starts_with("weight_ih_l0") ||
         word.starts_with("weight_hh_l0") || word.starts_with("bias_ih_l0") || word.starts_with("bias_hh_l0");
}

/// Only layers with weights put their names into files, so only theirs can clash.
void check_names(const std::vector<LayerSummary>& layers) {
  std::map<std::string_view, const LayerSummary*> weighted;
  const auto refuse = [](const LayerSummary& layer, const std::string& cause) {
    throw InputError(fmt::format("{}: {}; give it another name", layer_label(layer.name, layer.type), cause));
  };
  for (const LayerSummary& layer : layers) {
    if (("." + layer.name + ".").find("..") != std::string::npos) {
      refuse(layer, "a name cannot start or end with a dot, or have two in a row");
    }
    if (layer.parameters == 0) continue;
    if (const auto [earlier, is_new] = weighted.emplace(layer.name, &layer); !is_new) {
      refuse(layer, fmt::format("an earlier {} layer has the same name, which would duplicate tensor names",
                                earlier->second->type));
    }
  }
  for (const auto& [name, layer] : weighted) {
    if (name.starts_with("grad.") && weighted.contains(name.substr(5))) {
      refuse(*layer,
             fmt::format("its tensors would clash with the gradients of layer \"{}\"", name.substr(5)));
    }
    for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
      if (starts_as_tensor(name.substr(dot + 1)) && weighted.contains(name.substr(0, dot))) {
        refuse(*layer,
               fmt::format("its name would clash with a tensor of layer \"{}\"", name.substr(0, dot)));
      }
    }
  }
}

void check_image_options(const Workload& workload) {
  const Shape& input = workload.input;
  const auto require_images = [&](bool used, std::string_view key) {
    if (used && input.rank() != 3) {
      throw InputError(
          fmt::format("\"{}\" is for an input of [channels, height, width], not {}", key, input.text()));
    }
  };
  require_images(!workload.augment.empty(), "augment");
  require_images(!workload.normalize.empty(), "normalize");
  workload.images.validate();
  if (workload.augment.resized_crop) workload.augment.resized_crop->validate();

  const int64_t crop = workload.augment.crop_padding;
  if (crop != 0 && (crop < 0 || crop > std::max(input[1], input[2]))) {
    throw InputError(fmt::format(R"("augment": "crop" is the padding, and must be from 0 to {}, not {})",
                                 std::max(input[1], input[2]), crop));
  }
  for (const auto& [key, values] :
       {std::pair{"mean", workload.normalize.mean}, {"std", workload.normalize.std}}) {
    if (values.size() > 1 && std::ssize(values) != input[0]) {
      throw InputError(
          fmt::format(R"("normalize": "{}" must have a number for each of the {} channels, not {})", key,
                      input[0], values.size()));
    }
  }
  for (const double deviation : workload.normalize.std) {
    if (!(deviation > 0))
      throw InputError(fmt::format(R"("normalize": "std" must be above 0, not {})", deviation));
  }
}

void check_training_options(const Workload& workload) {
  if (workload.batch < 1)
    throw InputError(fmt::format("\"batch\" must be 1 or more, not {}", workload.batch));
  with_label("\"optimizer\"", [&] { validate(workload.optimizer); });
  // The length of the run is not known yet, and any will do to check the rest.
  const UpdateOptions update = update_options(workload, 1000);
  with_label("\"schedule\"", [&] { update.schedule.validate(); });
  validate(update);
}

}  // namespace

Summary summarize(const Workload& workload) {
  if (workload.graph) {
    check_training_options(workload);
    check_image_options(workload);
    return workload.graph->summary;
  }
  if (workload.input.rank() < 1 || workload.input.rank() > 3) {
    throw InputError(fmt::format("\"input\" must have 1 to 3 sizes, not {}", workload.input.text()));
  }
  if (workload.layers.empty()) throw InputError("\"layers\" must have at least one layer");
  check_training_options(workload);
  check_image_options(workload);

  Summary summary;
  summary.format.input = workload.input;
  const Shape output = Walk(summary).through(workload.layers, "", 0, {workload.input, true}).shape;
  check_names(summary.layers);
  summary.output = output;

  if (workload.loss == Loss::mse) {
    summary.format.target = output;
  } else if (output.rank() == 1) {
    summary.format.classes = output[0];
  } else {
    const auto last = std::find_if(summary.layers.rbegin(), summary.layers.rend(),
                                   [](const LayerSummary& layer) { return layer.depth == 0; });
    throw InputError(
        fmt::format("{} gives {}, but the loss cross_entropy needs [classes]; "
                    R"(a flatten, a global_avg_pool or "output": "last" is missing)",
                    layer_label(last->name, last->type), output.text()));
  }
  return summary;
}

}  // namespace plumb
