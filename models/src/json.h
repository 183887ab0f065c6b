#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace plumb {

/// A parsed JSON value. An object keeps its members in order, repeats included, so a reader can refuse them.
struct Json {
  using List = std::vector<Json>;
  struct Member;
  using Object = std::vector<Member>;
  static constexpr size_t max_nesting = 100;

  /// In any encoding of decode_text(). Throws InputError, with the line and column of a syntax error.
  static Json parse(std::string_view bytes);
  /// As a JSON string, with its quotes.
  static std::string quote(std::string_view text);

  /// Null when the value is of another type.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
  /// For messages: a scalar as it is written, cut if it is long, and otherwise what kind of value this is.
  std::string brief() const;

  std::variant<std::nullptr_t, bool, double, std::string, List, Object> value;
  /// A number that is written with no point or exponent, exactly, if int64 holds it.
  std::optional<int64_t> whole{};
};

struct Json::Member {
  std::string key;
  Json value;
};

}  // namespace plumb
