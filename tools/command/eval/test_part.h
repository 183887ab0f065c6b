#pragma once

#include "commands.h"

namespace plumb::cli {

/// Throws InputError if --top or --confusion does not suit the model or the data.
void check_class_options(const Workload& workload, const Data& data, const EvalOptions& options);

/// Scores the test part, or predicts it if it has no labels. It holds the outputs of one batch at a time.
void report_test_part(EvaluationStep& forward, const std::shared_ptr<Device>& device,
                      const Workload& workload, const Data& data, const EvalOptions& options);

}  // namespace plumb::cli
