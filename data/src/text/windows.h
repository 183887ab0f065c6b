#pragma once

#include "text/texts.h"

namespace plumb {

/// Joins the texts of each part, and cuts them into a language model's samples. A window has the input's
/// length, and one more id if its labels are the next tokens. Parts that are wanted and missing are taken
/// from the end of the training part. Throws InputError, naming `path`, if a part would be empty.
Texts cut_into_windows(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                       std::vector<std::string>& notices);

}  // namespace plumb
