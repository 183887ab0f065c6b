#include "data_arguments.h"

namespace plumb::cli {

Data DataArguments::load(const Workload& workload, const Use& use) const {
  DataOptions options = data_options(workload);
  options.encoding = use.encoding;
  options.test_only = use.test_only;
  options.threads = use.threads;
  options.validation = validation;
  options.table = table;
  options.word_vectors = word_vectors;
  return load_data(path, options);
}

}  // namespace plumb::cli
