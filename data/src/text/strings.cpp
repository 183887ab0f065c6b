#include "text/strings.h"

#include "plumb/core/files.h"
#include "readers.h"
#include "text/utf8.h"

namespace plumb {

DecodedText read_text_file(const std::filesystem::path& path, uintmax_t max_bytes,
                           const std::string& encoding, Undecodable undecodable) {
  std::error_code error;
  // read_file() explains an error.
  if (const uintmax_t size = std::filesystem::file_size(path, error); !error && size > max_bytes)
    reject(path, "it has {} bytes, but such a file may have at most {} MiB", size, max_bytes >> 20);
  std::string bytes = read_file(path);
  return naming(path, [&] { return decode_text(std::move(bytes), encoding, undecodable); });
}

std::string read_text_file(const std::filesystem::path& path, uintmax_t max_bytes,
                           const std::string& encoding, std::vector<std::string>& notices) {
  DecodedText decoded = read_text_file(path, max_bytes, encoding);
  if (!decoded.assumed_encoding.empty())
    notices.push_back(fmt::format("{}: not UTF-8, so read as {} (see --encoding)", path.string(),
                                  decoded.assumed_encoding));
  return std::move(decoded.text);
}

std::string_view trim(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  for (size_t before = 0; before != text.size();) {
    if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) break;
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\n", "\u00A0", "\uFEFF"}) {
      take_start(text, space);
      take_end(text, space);
    }
  }
  return text;
}

std::string printable(std::string_view text, char stand_in) {
  std::string shown;
  while (!text.empty()) {
    const int32_t character = take_character(text).value_or('?');
    append_character(shown,
                     character < ' ' || (character >= 0x7F && character < 0xA0) ? stand_in : character);
  }
  return shown;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t most_bytes = 60;
  std::string_view rest = text;
  while (!rest.empty() && text.size() - rest.size() < most_bytes) take_character(rest);
  text.remove_suffix(rest.size());
  return fmt::format("\"{}{}\"", printable(text, ' '), rest.empty() ? "" : "...");
}

std::string in_quotes(const std::vector<std::string>& texts) {
  constexpr size_t most = 12;
  std::string list;
  for (size_t i = 0; i < std::min(texts.size(), most); ++i)
    list += (i == 0 ? "" : ", ") + in_quotes(texts[i]);
  return texts.size() > most ? fmt::format("{} and {} more", list, texts.size() - most) : list;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace plumb
