#pragma once

#include "images/image_files.h"

namespace plumb {

/// The range for a set's 16-bit files, where the workload states none. Nothing if weights that saved none are
/// only scored, since a prediction must not depend on the other files. Throws InputError, naming `set`, if
/// the files do not suit one range.
std::optional<PixelRange> choose_range(const std::filesystem::path& set, const ValuesByFile& files,
                                       const std::optional<PixelRange>& saved, bool test_only,
                                       std::vector<std::string>& notices);

}  // namespace plumb
