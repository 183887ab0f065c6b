#include "graph/members.h"

#include <algorithm>
#include <fmt/format.h>

#include "plumb/core/error.h"
#include "plumb/data/decode_text.h"

namespace plumb::graph {
namespace {

[[noreturn]] void refuse_member(std::string_view key, std::string_view wanted, const Json& json) {
  throw InputError(fmt::format("\"{}\" must be {}, not {}", key, wanted, printable(json.brief())));
}

}  // namespace

Members::Members(const Json& json, std::initializer_list<std::string_view> keys)
    : members_(json.as<Json::Object>()) {
  if (members_ == nullptr) throw InputError(fmt::format("expected an object in {{}}, not {}", json.brief()));
  for (const auto& [key, value] : *members_) {
    if (std::ranges::find(keys, key) == keys.end()) {
      throw InputError(
          fmt::format("unknown key {}; the keys here are {}", Json{key}.brief(), fmt::join(keys, ", ")));
    }
    if (&(*this)[key] != &value) throw InputError(fmt::format("\"{}\" is given twice", key));
  }
}

bool Members::has(std::string_view key) const {
  const auto found = std::ranges::find(*members_, key, &Json::Member::key);
  return found != members_->end() && found->value.as<std::nullptr_t>() == nullptr;
}

const Json& Members::operator[](std::string_view key) const {
  const auto found = std::ranges::find(*members_, key, &Json::Member::key);
  if (found == members_->end()) throw InputError(fmt::format("\"{}\" is missing", key));
  return found->value;
}

int64_t Members::whole(std::string_view key, int64_t least, int64_t most) const {
  const Json& json = (*this)[key];
  if (!json.whole || *json.whole < least || *json.whole > most)
    refuse_member(key, fmt::format("a whole number from {} to {}", least, most), json);
  return *json.whole;
}

const Json::List& Members::list(std::string_view key, size_t fewest, size_t most) const {
  const Json& json = (*this)[key];
  const auto* items = json.as<Json::List>();
  if (items == nullptr || items->size() < fewest || items->size() > most)
    refuse_member(key, fmt::format("a list of {} to {}", fewest, most), json);
  return *items;
}

std::vector<std::string> Members::names(std::string_view key, size_t fewest, size_t most) const {
  std::vector<std::string> found;
  for (const Json& json : list(key, fewest, most)) {
    if (found.emplace_back(text_of(json, key)).empty()) refuse_member(key, "a list of names", json);
  }
  return found;
}

const std::string& Members::text_of(const Json& json, std::string_view key) {
  constexpr size_t most_bytes = 200;
  const auto* text = json.as<std::string>();
  if (text == nullptr || text->size() > most_bytes || printable(*text) != *text)
    refuse_member(key, fmt::format("a text of at most {} bytes with no control characters", most_bytes),
                  json);
  return *text;
}

}  // namespace plumb::graph
