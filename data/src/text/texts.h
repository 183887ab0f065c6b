#pragma once

#include <functional>

#include "fingerprint.h"
#include "plumb/data/tokenizer.h"
#include "split.h"
#include "text/corpus.h"
#include "text/text_set.h"
#include "text/token_kind.h"
#include "text_and_tables.h"

// What the readers of texts in folders and in tables share.

namespace plumb {

struct Texts {
  Corpus corpus{};
  /// Empty if they have none.
  std::vector<int64_t> labels{};
  Split split{};
};

/// A language model's ids are also its labels.
int64_t id_limit(const SampleFormat& format);

Fingerprint fingerprint_of(const Texts& texts, const Data& data, const Tensor& vectors);

/// Gives `data` its parts. `ids_of` takes the number of a text, and what it gives lasts until the next call.
void make_text_sets(const Texts& texts, const DataOptions& options, TextSet::Options how,
                    const std::function<std::span<const int32_t>(int64_t)>& ids_of, Data& data);

/// Cuts texts into the ids of the workload's tokenizer, or else into words, bytes or characters.
class TextCutter {
 public:
  explicit TextCutter(const DataOptions& options);

  /// Throws InputError, with the cause alone. A text has no neighbours if it is a whole part.
  void add(std::string_view text, Corpus& corpus, bool has_neighbours = true);
  /// Makes the parts of `data`, with all that depends on a tokenizer, a vocabulary or word vectors. It must
  /// have its classes. A language model's texts need no part held out.
  void encode(const std::filesystem::path& path, Texts texts, Data& data) const;

 private:
  const DataOptions& options_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<TokenKind> kind_;
};

/// Throws InputError, naming `path`, unless the workload and any saved weights can take texts.
void check_text_format(const std::filesystem::path& path, const DataOptions& options);

}  // namespace plumb
