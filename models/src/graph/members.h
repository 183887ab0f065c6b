#pragma once

#include <initializer_list>

#include "json.h"

namespace plumb::graph {

/// The members of a JSON object. Each reader throws InputError, naming the key, if it is missing or of
/// another kind.
class Members {
 public:
  /// Throws InputError unless it is an object with only these keys, and none twice.
  Members(const Json& json, std::initializer_list<std::string_view> keys);

  /// Whether it is there, and not null.
  bool has(std::string_view key) const;
  const Json& operator[](std::string_view key) const;
  int64_t whole(std::string_view key, int64_t least, int64_t most) const;
  const Json::List& list(std::string_view key, size_t fewest, size_t most) const;
  /// It may be empty.
  const std::string& text(std::string_view key) const { return text_of((*this)[key], key); }
  std::vector<std::string> names(std::string_view key, size_t fewest, size_t most) const;

 private:
  static const std::string& text_of(const Json& json, std::string_view key);

  const Json::Object* members_;
};

}  // namespace plumb::graph
