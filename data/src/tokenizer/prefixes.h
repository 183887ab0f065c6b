#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// Finds the longest of a set of tokens with which a text starts.
class Prefixes {
 public:
  /// A search takes a step for each byte, so this keeps tokenizing linear in the length of the text.
  static constexpr size_t max_bytes = 256;

  struct Token {
    std::string text;
    int32_t id;
  };

  Prefixes() = default;
  /// An empty token is never found.
  explicit Prefixes(std::vector<Token> tokens) : tokens_(std::move(tokens)) {
    std::erase_if(tokens_, [](const Token& token) { return token.text.empty(); });
    std::ranges::stable_sort(tokens_, {}, &Token::text);
  }

  /// Null if there is none.
  const Token* longest(std::string_view text) const {
    const Token* found = nullptr;
    std::ranges::subrange left(tokens_);
    for (size_t place = 0; place < text.size(); ++place) {
      const auto byte_of = [&](std::string_view of) {
        return place < of.size() ? static_cast<unsigned char>(of[place]) : -1;
      };
      left = std::ranges::equal_range(left, byte_of(text), {},
                                      [&](const Token& token) { return byte_of(token.text); });
      if (left.empty()) break;
      if (left.front().text.size() == place + 1) found = &left.front();
    }
    return found;
  }

 private:
  std::vector<Token> tokens_;
};

}  // namespace plumb
