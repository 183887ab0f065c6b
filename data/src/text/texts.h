#pragma once

#include "split.h"
#include "text/corpus.h"
#include "text_and_tables.h"

// What the readers of texts in folders and in tables share.

namespace plumb {

struct Texts {
  Corpus corpus{};
  /// Empty if they have none.
  std::vector<int64_t> labels{};
  Split split{};
};

/// Throws InputError, naming `path`, unless the workload and any saved weights can take texts.
void check_text_format(const std::filesystem::path& path, const DataOptions& options);

/// Makes the parts of `data`, with all that depends on a vocabulary or on word vectors. It must have its
/// classes.
void encode_texts(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                  Data& data);

}  // namespace plumb
