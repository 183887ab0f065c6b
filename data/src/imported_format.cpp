#include "imported_format.h"

#include "readers.h"
#include "text/strings.h"

namespace plumb {

std::string input_names(const SampleFormat& format) {
  std::string names = in_quotes(format.input_name);
  for (const InputFormat& other : format.other_inputs) names += ", " + in_quotes(other.name);
  return names;
}

void require_plain_format(const std::filesystem::path& path, std::string_view holds,
                          const SampleFormat& format) {
  if (!format.other_inputs.empty()) {
    reject(path, "it holds {}, which can feed one input, but the model takes {}; give arrays of those names",
           holds, input_names(format));
  }
  if (format.labels.rank() > 0) {
    reject(path, "it holds {}, but the model needs labels of {} for each sample; give arrays named {} and {}",
           holds, format.labels.text(), in_quotes(format.input_name), in_quotes(format.target_name));
  }
}

}  // namespace plumb
