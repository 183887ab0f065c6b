#pragma once

#include "plumb/data/tokenizer.h"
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

/// Cuts texts into the ids of the workload's tokenizer, or else into words.
class TextCutter {
 public:
  explicit TextCutter(const DataOptions& options);

  /// Throws InputError, with the cause alone.
  void add(std::string_view text, Corpus& corpus);
  /// Makes the parts of `data`, with all that depends on a tokenizer, a vocabulary or word vectors. It must
  /// have its classes. A language model's texts need no part held out.
  void encode(const std::filesystem::path& path, Texts texts, Data& data) const;

 private:
  const DataOptions& options_;
  std::optional<Tokenizer> tokenizer_;
};

/// Throws InputError, naming `path`, unless the workload and any saved weights can take texts.
void check_text_format(const std::filesystem::path& path, const DataOptions& options);

}  // namespace plumb
