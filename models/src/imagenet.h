#pragma once

#include "plumb/models/catalogue.h"

namespace plumb {

/// torchvision's models, with its tensor names.
std::vector<CatalogueEntry> imagenet_models();

}  // namespace plumb
