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
#include "text/utf8.h"

namespace plumb {
namespace {

constexpr const char* western = "WINDOWS-1252";

/// The start of the bytes that is UTF-8 text, which has no zeros.
std::string_view utf8_start(std::string_view bytes) {
  size_t size = 0;
  for (std::string_view rest = bytes; !rest.empty() && take_character(rest) > 0;)
    size = bytes.size() - rest.size();
  return bytes.substr(0, size);
}

[[noreturn]] void refuse_encoding(std::string_view before, std::string_view encoding) {
  throw InputError(fmt::format("line {} is not {}; save it as UTF-8 text, or give its --encoding",
                               1 + std::ranges::count(before, '\n'), encoding));
}

std::string to_utf8(std::string& bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1)
    throw InputError(fmt::format("no encoding is named {}; `iconv -l` lists them", in_quotes(encoding)));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  char* from = bytes.data();
  size_t left = bytes.size();
  for (bool last = false; !last;) {
    std::array<char, 4096> buffer;
    char* to = buffer.data();
    size_t room = buffer.size();
    // The last call flushes a letter that was waiting for its accent.
    last = left == 0;
    const bool failed =
        iconv(opened, last ? nullptr : &from, &left, &to, &room) == SIZE_MAX && errno != E2BIG;
    if (std::count(buffer.data(), to, '\0') > 0) {
      throw InputError(
          "it is not text, since it has zero bytes; unpack an archive, save a spreadsheet as CSV, "
          "and for UTF-16 with no byte order mark give --encoding UTF-16LE");
    }
    text.append(buffer.data(), to);
    if (failed) refuse_encoding(text, encoding);
  }
  // glibc's iconv lets through numbers past Unicode's last.
  if (const std::string_view start = utf8_start(text); start.size() < text.size())
    refuse_encoding(start, encoding);
  return text;
}

std::string detected_encoding(std::string_view bytes) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
  uchardet_data_end(detector.get());
  std::string name = uchardet_get_charset(detector.get());
  // uchardet gives these for Western text whose accents are few.
  const bool mistaken = is_any_of(
      name, {"", "ASCII", "IBM852", "ISO-8859-1", "ISO-8859-3", "ISO-8859-4", "ISO-8859-10", "ISO-8859-13",
             "ISO-8859-15", "ISO-8859-16", "MAC-CENTRALEUROPE", "VISCII", "WINDOWS-1258"});
  return mistaken ? western : name;
}

DecodedText decode_bytes(std::string bytes, const std::string& given) {
  // uchardet is not asked first, since it takes UTF-8 with few accents for a code page.
  const std::string_view start = utf8_start(bytes);
  if (start.size() == bytes.size()) return {std::move(bytes)};
  const std::string encoding = given.empty() ? detected_encoding(bytes) : given;
  if (!given.empty() || encoding.starts_with("UTF-")) return {to_utf8(bytes, encoding)};

  // A code page is a guess, so it is taken only where it agrees with Windows-1252.
  std::string text = to_utf8(bytes, encoding);
  if (encoding != western && text != to_utf8(bytes, western)) {
    throw InputError(
        fmt::format("ambiguous, since it is not UTF-8, and looks like {0}; save it as UTF-8, or give "
                    "--encoding {0} or {1}",
                    encoding, western));
  }
  if (!is_ascii(start)) refuse_encoding(start, "UTF-8, though the text before it is");
  return {std::move(text), "Windows-1252"};
}

DecodedText decode_or_keep(std::string bytes) {
  try {
    return decode_bytes(bytes, /*given=*/"");
  } catch (const InputError&) {
    if (bytes.find('\0') != std::string::npos) throw;
    return {.text = std::move(bytes), .undecoded = true};
  }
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

DecodedText decode_text(std::string bytes, const std::string& encoding, Undecodable undecodable) {
  constexpr std::string_view byte_order_mark = "\uFEFF";
  DecodedText decoded = undecodable == Undecodable::keep && encoding.empty()
                            ? decode_or_keep(std::move(bytes))
                            : decode_bytes(std::move(bytes), encoding);
  if (decoded.text.starts_with(byte_order_mark)) decoded.text.erase(0, byte_order_mark.size());
  unify_line_endings(decoded.text);
  return decoded;
}

}  // namespace plumb
