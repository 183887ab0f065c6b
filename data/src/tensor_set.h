#pragma once

#include "plumb/data/dataset.h"

namespace plumb {

/// As tensor_dataset(), but with other inputs too. All must be on the host, with the same rows.
std::shared_ptr<const Dataset> rows_of_batch(Batch all);

}  // namespace plumb
