#include <cstring>
#include <fmt/core.h>
#include <zlib.h>

#include "arrays/array.h"
#include "memory_limit.h"

// A zip file, as numpy.savez and numpy.savez_compressed write it. The offsets are those of PKWARE's
// APPNOTE.TXT.

namespace plumb {
namespace {

[[noreturn]] void refuse_damage() { throw InputError("the .npz file is damaged or cut off"); }

std::string_view slice(std::string_view bytes, uint64_t start, uint64_t count) {
  if (start > bytes.size() || count > bytes.size() - start) refuse_damage();
  return bytes.substr(start, count);
}

uint64_t number(std::string_view bytes, uint64_t start, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, slice(bytes, start, width).data(), width);
  return value;
}

/// From a record that has this signature, to the end of the file.
std::string_view record_at(std::string_view bytes, uint64_t start, std::string_view signature) {
  if (slice(bytes, start, signature.size()) != signature) refuse_damage();
  return bytes.substr(start);
}

struct Member {
  uint64_t method, checksum, bytes;
  std::string_view packed;
};

std::string inflated(const Member& member, int64_t memory) {
  constexpr uint64_t best_deflate_ratio = 1032;
  if (member.bytes / best_deflate_ratio > member.packed.size()) refuse_damage();
  require_memory(member.bytes, memory);
  std::string out(member.bytes, '\0');
  z_stream stream{};
  if (inflateInit2(&stream, /*windowBits=*/-MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(member.packed.data()));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  int status = Z_OK;
  while (status == Z_OK) {
    // Its counts have 32 bits.
    constexpr uint64_t chunk = 1 << 30;
    stream.avail_in = std::min(chunk, member.packed.size() - stream.total_in);
    stream.avail_out = std::min(chunk, out.size() - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != out.size()) refuse_damage();
  return out;
}

std::string unpacked(const Member& member, int64_t memory) {
  constexpr uint64_t stored = 0;
  if (member.method != stored && member.method != Z_DEFLATED)
    throw InputError("it is compressed in another way than numpy.savez_compressed's");
  std::string bytes = member.method == stored ? std::string(member.packed) : inflated(member, memory);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != member.checksum)
    refuse_damage();
  return bytes;
}

/// The extra field with the numbers that do not fit in 32 bits.
std::string_view zip64_field(std::string_view extra) {
  while (number(extra, 0, 2) != 1) extra.remove_prefix(slice(extra, 0, 4 + number(extra, 2, 2)).size());
  return slice(extra, 4, number(extra, 2, 2));
}

Member member_of(std::string_view bytes, std::string_view entry, std::string_view extra) {
  size_t wide_numbers = 0;
  const auto size_at = [&](size_t place) {
    const uint64_t narrow = number(entry, place, 4);
    return narrow != 0xffffffff ? narrow : number(zip64_field(extra), 8 * wide_numbers++, 8);
  };
  // In the order of that field.
  const uint64_t size = size_at(24);
  const uint64_t packed_size = size_at(20);
  const std::string_view local = record_at(bytes, size_at(42), "PK\3\4");
  return {.method = number(entry, 10, 2),
          .checksum = number(entry, 16, 4),
          .bytes = size,
          .packed = slice(local, 30 + number(local, 26, 2) + number(local, 28, 2), packed_size)};
}

}  // namespace

std::map<std::string, std::function<std::string()>> parse_npz(std::string_view bytes, int64_t memory) {
  if (!bytes.starts_with("PK")) throw InputError("not a .npz file; write one with numpy.savez");
  const size_t end = bytes.rfind("PK\5\6");
  if (end == std::string_view::npos) refuse_damage();
  uint64_t count = number(bytes, end + 10, 2), start = number(bytes, end + 16, 4);
  if (constexpr size_t locator = 20; end >= locator && bytes.substr(end - locator).starts_with("PK\6\7")) {
    const std::string_view zip64_end = record_at(bytes, number(bytes, end - locator + 8, 8), "PK\6\6");
    count = number(zip64_end, 32, 8);
    start = number(zip64_end, 48, 8);
  }

  std::map<std::string, std::function<std::string()>> members;
  for (; count > 0; --count) {
    constexpr size_t fixed_bytes = 46;
    const std::string_view entry = record_at(bytes, start, "PK\1\2");
    std::string_view name = slice(entry, fixed_bytes, number(entry, 28, 2));
    const std::string_view extra = slice(entry, fixed_bytes + name.size(), number(entry, 30, 2));
    start += fixed_bytes + name.size() + extra.size() + number(entry, 32, 2);
    if (name.ends_with(".npy")) name.remove_suffix(4);
    const Member member = member_of(bytes, entry, extra);
    if (!members.emplace(name, [member, memory] { return unpacked(member, memory); }).second)
      throw InputError(fmt::format("it holds two arrays named '{}'", name));
  }
  return members;
}

}  // namespace plumb
