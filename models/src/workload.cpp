#include "plumb/models/workload.h"

#include "fields.h"

namespace plumb {

std::string_view name_of(Loss loss) { return names_of(loss)[static_cast<size_t>(loss)]; }

std::string_view name_of(const OptimizerOptions& optimizer) { return names_of(optimizer)[optimizer.index()]; }

UpdateOptions update_options(const Workload& workload, int64_t run_steps) {
  UpdateOptions options = workload.update;
  Schedule& schedule = options.schedule;
  // A run that ends during the warm-up never reaches the curve, whose length then does not matter.
  if (schedule.total_steps == 0) schedule.total_steps = std::max(run_steps, schedule.warmup_steps + 1);
  return options;
}

DataOptions data_options(const Workload& workload) {
  return {.format = summarize(workload).format,
          .normalization = workload.normalize,
          .augmentation = workload.augment,
          .images = workload.images,
          .imported = workload.graph != nullptr,
          .texts = workload.texts};
}

}  // namespace plumb
