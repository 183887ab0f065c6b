#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/data/dataset.h"
#include "plumb/models/spec.h"
#include "plumb/optim/optimizer.h"

namespace plumb {

enum class Loss : uint8_t { cross_entropy, mse };

struct ImportedModel;

/// A ParameterGroup, by the names of its tensors or of the parts that they lie in.
struct NamedGroup {
  std::vector<std::string> parameters{};
  double lr_scale = 1;
  std::optional<double> weight_decay{};
};

/// A model and how to train it: the one description from which Plumb and every framework build it.
struct Workload {
  std::string name{};
  /// One sample: [features], [channels, height, width], [time, features], or [time] ids before an embedding.
  Shape input{};
  spec::Layers layers{};
  Loss loss = Loss::cross_entropy;
  OptimizerOptions optimizer{};
  int64_t batch = 64;
  Init init = Init::pytorch;
  /// A schedule whose total_steps is 0 takes the length of the run.
  UpdateOptions update{};
  /// For images only.
  Augmentation augment{};
  Normalization normalize{};
  /// Parts of a weights file that the model leaves out, such as an auxiliary head.
  std::vector<std::string> ignored_weights{};
  /// For image files only.
  ImageOptions images{};
  /// An imported model, in place of `layers`, `loss` and `init`. `input` is its first. See imported.h.
  std::shared_ptr<const ImportedModel> graph{};
  /// False gives each random draw of an imported model its mean.
  bool random_ops = true;
  /// Parameters in none of them take the optimiser's own options.
  std::vector<NamedGroup> parameter_groups{};
  /// Parts for Module::freeze().
  std::vector<std::string> freeze{};
  /// For an imported model only.
  TextOptions texts{};
};

/// The names that a workload file uses.
std::string_view name_of(Loss loss);
std::string_view name_of(const OptimizerOptions& optimizer);

struct LayerSummary {
  /// What its tensors' names start with.
  std::string name;
  std::string_view type;
  /// How many containers it lies in.
  int depth = 0;
  /// Of one sample.
  Shape input{}, output{};
  /// Its own, so 0 for a container.
  int64_t parameters = 0;
};

struct Summary {
  /// Depth first: a container, then the layers of its body and shortcut, or of its branches.
  std::vector<LayerSummary> layers;
  int64_t parameters = 0;
  /// What the model takes and predicts. It also describes synthetic batches.
  SampleFormat format;
  /// Of one sample.
  Shape output;
};

/// Works out every name and shape without making a weight. Throws InputError, naming the layer or field, for
/// shapes that do not fit, names that clash, or a model past the limits.
Summary summarize(const Workload& workload);

/// The workload's clipping and schedule for a run of that many steps, with total_steps filled in.
UpdateOptions update_options(const Workload& workload, int64_t run_steps);

/// What load_data() needs to read a data set for this workload.
DataOptions data_options(const Workload& workload);

}  // namespace plumb
