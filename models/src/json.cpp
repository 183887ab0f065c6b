#include "json.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "plumb/core/error.h"
#include "plumb/data/decode_text.h"

namespace plumb {
namespace {

std::string cut(std::string text, size_t length) {
  if (text.size() > length) text.replace(length, std::string::npos, "...");
  return text;
}

/// The usual slip, if any, that would stop the parser once it has read `position` bytes.
std::string_view usual_slip(std::string_view text, size_t position) {
  if (position == 0 || position > text.size()) return {};
  const std::string_view before = text.substr(0, position - 1), rest = text.substr(position - 1);
  const auto is_next = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return rest.starts_with(start); });
  };
  if (is_next({"//", "/*", "#"})) return "remove the comment, since JSON has none";
  if (is_next({"“", "”", "„", "‘", "’", "'"})) return "use straight double quotes (\")";
  if (is_next({"\u00A0"})) return "replace the no-break space with a plain one";
  if (is_next({"True", "False"})) return "write true and false in lower case";
  if (is_next({"]", "}"}) && before.substr(0, before.find_last_not_of(" \t\n") + 1).ends_with(','))
    return "remove the comma after the last item";
  // In 0,001 the parser stops at a digit, where it expects the next key.
  const size_t comma = before.find_last_not_of("0123456789");
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (is_digit(rest[0]) && comma != std::string_view::npos && comma > 0 && before[comma] == ',' &&
      is_digit(before[comma - 1]))
    return "write numbers with a decimal point, and no commas";
  // A curly quote does not close a text, which then runs on to the next quote or to the end of its line.
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  return line.find("”") != std::string_view::npos ? "use straight double quotes (\")" : "";
}

/// Receives the parser's events.
class TreeBuilder : public nlohmann::json::json_sax_t {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  Json root;

  bool null() override { return add({nullptr}); }
  bool boolean(bool value) override { return add({value}); }
  bool number_integer(int64_t value) override { return add({static_cast<double>(value), value}); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? number_integer(static_cast<int64_t>(value))
                              : add({static_cast<double>(value)});
  }
  bool number_float(double value, const std::string& /*text*/) override { return add({value}); }
  bool string(std::string& value) override { return add({std::move(value)}); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open({Json::Object()}); }
  bool start_array(size_t /*size*/) override { return open({Json::List()}); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    std::get<Json::Object>(unfinished_.back().value).push_back({std::move(name), Json()});
    return true;
  }

  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& error) override {
    // The library's message starts with its own error code, and quotes a token that may be long or not text.
    std::string message = error.what();
    message.erase(0, message.find("] ") + 2);
    const std::string quoted = fmt::format("; last read: '{}'", token);
    if (const size_t at = message.find(quoted); at != std::string::npos) message.erase(at, quoted.size());
    if (const std::string_view slip = usual_slip(text_, position); !slip.empty())
      throw InputError(fmt::format("not valid JSON: {}: {}", message.substr(0, message.find(':')), slip));
    const bool cut_off = message.find("unexpected end of input") != std::string::npos ||
                         message.find("missing closing quote") != std::string::npos;
    throw InputError(
        fmt::format("{}: {}", cut_off ? "the JSON is cut off" : "not valid JSON", cut(message, 200)));
  }

 private:
  bool add(Json json) {
    if (unfinished_.empty()) {
      root = std::move(json);
    } else if (auto* list = std::get_if<Json::List>(&unfinished_.back().value)) {
      list->push_back(std::move(json));
    } else {
      std::get<Json::Object>(unfinished_.back().value).back().value = std::move(json);
    }
    return true;
  }

  bool open(Json json) {
    if (unfinished_.size() == Json::max_nesting) {
      throw InputError(fmt::format("lists and objects may be nested at most {} deep", Json::max_nesting));
    }
    unfinished_.push_back(std::move(json));
    return true;
  }

  bool close() {
    Json finished = std::move(unfinished_.back());
    unfinished_.pop_back();
    return add(std::move(finished));
  }

  std::string_view text_;
  std::vector<Json> unfinished_;
};

}  // namespace

Json Json::parse(std::string_view bytes) {
  const std::string text = decode_text(std::string(bytes)).text;
  TreeBuilder builder(text);
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder.root);
}

std::string Json::quote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string Json::brief() const {
  if (const auto* flag = as<bool>()) return fmt::to_string(*flag);
  if (const auto* number = as<double>()) return fmt::to_string(*number);
  if (const auto* text = as<std::string>()) return quote(cut(*text, 40));
  if (const auto* list = as<List>()) return fmt::format("a list of {}", list->size());
  return as<Object>() != nullptr ? "an object" : "null";
}

}  // namespace plumb
