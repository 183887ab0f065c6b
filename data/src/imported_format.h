#pragma once

#include "plumb/data/dataset.h"

// What an imported model asks of its data, which a list of layers does not.

namespace plumb {

/// Such as `"input_ids", "attention_mask"`.
std::string input_names(const SampleFormat& format);

/// For a reader that gives one input and one class or number for each sample. Throws InputError, naming
/// `path` and saying that it `holds` such things as "images", unless that is all that the model needs.
void require_plain_format(const std::filesystem::path& path, std::string_view holds,
                          const SampleFormat& format);

}  // namespace plumb
