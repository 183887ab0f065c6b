#pragma once

#include "plumb/models/spec.h"

namespace plumb {

struct LayerShape {
  /// Of one sample.
  Shape output;
  int64_t parameters = 0;
};

/// What a layer other than a container makes of one sample. Throws InputError if it cannot take it.
LayerShape shape_of(const spec::Layer::Kind& layer, const Shape& input);

}  // namespace plumb
