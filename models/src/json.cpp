#include "json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "plumb/core/error.h"

namespace plumb {
namespace {

std::string cut(std::string text, size_t length) {
  if (text.size() > length) text.replace(length, std::string::npos, "...");
  return text;
}

/// Receives the parser's events.
class TreeBuilder : public nlohmann::json::json_sax_t {
 public:
  Json root;

  bool null() override { return add({nullptr}); }
  bool boolean(bool value) override { return add({value}); }
  bool number_integer(int64_t value) override { return add({static_cast<double>(value)}); }
  bool number_unsigned(uint64_t value) override { return add({static_cast<double>(value)}); }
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

  bool parse_error(size_t /*position*/, const std::string& token,
                   const nlohmann::json::exception& error) override {
    // The library's message starts with its own error code, and quotes a token that may be long or not text.
    std::string message = error.what();
    message.erase(0, message.find("] ") + 2);
    const std::string quoted = fmt::format("; last read: '{}'", token);
    if (const size_t at = message.find(quoted); at != std::string::npos) message.erase(at, quoted.size());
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

  std::vector<Json> unfinished_;
};

}  // namespace

Json Json::parse(std::string_view text) {
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    throw InputError("not valid JSON: it has zero bytes, so it is binary or UTF-16, but must be UTF-8 text");
  }
  TreeBuilder builder;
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
