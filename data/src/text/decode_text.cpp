#include "plumb/data/decode_text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fmt/core.h>
#include <iconv.h>
#include <memory>
#include <uchardet.h>

#include "plumb/core/error.h"
#include "text/strings.h"

namespace plumb {
namespace {

constexpr const char* western = "WINDOWS-1252";

struct Converted {
  /// Up to the first bytes that the encoding does not have.
  std::string text;
  bool whole = false;
};

Converted to_utf8(std::string& bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1)
    throw InputError(fmt::format("no encoding is named {}; `iconv -l` lists them", in_quotes(encoding)));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  Converted converted;
  converted.text.reserve(bytes.size());
  char* from = bytes.data();
  for (size_t left = bytes.size(); !converted.whole;) {
    std::array<char, 4096> buffer;
    char* to = buffer.data();
    size_t room = buffer.size();
    // The last call flushes a letter that was waiting for its accent.
    const bool last = left == 0;
    const bool failed =
        iconv(opened, last ? nullptr : &from, &left, &to, &room) == SIZE_MAX && errno != E2BIG;
    converted.text.append(buffer.data(), to);
    if (failed) break;
    converted.whole = last;
  }
  return converted;
}

std::string detected_encoding(std::string_view bytes) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
  uchardet_data_end(detector.get());
  std::string name = uchardet_get_charset(detector.get());
  // uchardet gives these for one Western text in five, if its accents are few.
  const bool mistaken = is_any_of(
      name, {"", "ASCII", "IBM852", "ISO-8859-1", "ISO-8859-3", "ISO-8859-4", "ISO-8859-10", "ISO-8859-13",
             "ISO-8859-15", "ISO-8859-16", "MAC-CENTRALEUROPE", "VISCII", "WINDOWS-1258"});
  return mistaken ? western : name;
}

[[noreturn]] void refuse_encoding(const Converted& converted, std::string_view encoding) {
  throw InputError(fmt::format("line {} is not {}; save it as UTF-8 text, or give its --encoding",
                               1 + std::ranges::count(converted.text, '\n'), encoding));
}

DecodedText decode_bytes(std::string& bytes, const std::string& given) {
  // uchardet is not asked first, since it takes UTF-8 with one accent for a code page.
  Converted unicode = to_utf8(bytes, "UTF-8");
  if (unicode.whole && unicode.text.find('\0') == std::string::npos) return {std::move(unicode.text)};

  const std::string encoding = given.empty() ? detected_encoding(bytes) : given;
  const bool assumed = given.empty() && !encoding.starts_with("UTF-");
  Converted converted = to_utf8(bytes, encoding);
  if ((assumed ? bytes : converted.text).find('\0') != std::string::npos) {
    throw InputError(
        "it is not text, since it has zero bytes; unpack an archive, save a spreadsheet as CSV, and for "
        "UTF-16 "
        "with no byte order mark give --encoding UTF-16LE");
  }
  if (!converted.whole) refuse_encoding(converted, encoding);
  if (!assumed) return {std::move(converted.text)};
  if (encoding != western && converted.text != to_utf8(bytes, western).text) {
    throw InputError(
        fmt::format("ambiguous, since it is not UTF-8, and looks like {0}; save it as UTF-8, or give "
                    "--encoding {0} or {1}",
                    encoding, western));
  }
  if (!is_ascii(unicode.text)) refuse_encoding(unicode, "UTF-8, though the text before it is");
  return {std::move(converted.text), "Windows-1252"};
}

void unify_line_endings(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

DecodedText decode_text(std::string bytes, const std::string& encoding) {
  constexpr std::string_view byte_order_mark = "\uFEFF";
  DecodedText decoded = is_ascii(bytes) ? DecodedText{std::move(bytes)} : decode_bytes(bytes, encoding);
  if (decoded.text.starts_with(byte_order_mark)) decoded.text.erase(0, byte_order_mark.size());
  unify_line_endings(decoded.text);
  return decoded;
}

}  // namespace plumb
