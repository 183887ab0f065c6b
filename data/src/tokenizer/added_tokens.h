#pragma once

#include <functional>

#include "tokenizer/prefixes.h"

namespace plumb {

struct AddedToken {
  std::string content{};
  int32_t id = 0;
  /// Whether it counts only with no letter or digit beside it.
  bool single_word = false;
  /// Whether it takes the white space on that side with it.
  bool lstrip = false, rstrip = false;
};

/// Tokens that are found in a text before it is cut into words.
class AddedTokens {
 public:
  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);

  /// Appends the ids of the tokens to `ids`, and in turn calls `between` with each text around them.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  std::vector<AddedToken> tokens_;
  /// Its ids are places in `tokens_`.
  Prefixes prefixes_;
};

}  // namespace plumb
