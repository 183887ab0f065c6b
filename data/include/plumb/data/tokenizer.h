#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace plumb {

struct Padding {
  int32_t id = 0;
  bool left = false;
};

/// A tokenizer.json of Hugging Face's tokenizers library, with the same ids: byte-level BPE, or BERT's
/// WordPiece.
class Tokenizer {
 public:
  /// These throw InputError for a file that is damaged, past a limit, or of another kind.
  static Tokenizer read(const std::filesystem::path& path);
  explicit Tokenizer(std::string_view json);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// With the template's special tokens, and never padded. With a `length`, it is truncated to that, or to
  /// the file's own if that is less. Throws InputError for text that is not UTF-8. It remembers the words
  /// that it has seen, so each thread needs its own.
  std::vector<int32_t> encode(std::string_view text, std::optional<int64_t> length = std::nullopt);
  /// Empty if the file names no padding token.
  std::optional<Padding> padding() const;

 private:
  struct Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace plumb
