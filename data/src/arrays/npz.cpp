#include <fmt/core.h>
#include <memory>
#include <zip.h>

#include "arrays/array.h"
#include "memory_limit.h"

namespace plumb {
namespace {

[[noreturn]] void refuse_damage() { throw InputError("the .npz file is damaged or cut off"); }

std::shared_ptr<zip_t> open_zip(std::string_view bytes) {
  zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  zip_t* const archive = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (archive != nullptr) return {archive, zip_discard};
  zip_source_free(source);
  refuse_damage();
}

std::string unpacked(zip_t* archive, const zip_stat_t& member, size_t file_bytes, int64_t memory) {
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE)
    throw InputError("it is compressed in another way than numpy.savez_compressed's");
  constexpr uint64_t best_deflate_ratio = 1032;
  if (member.size / best_deflate_ratio > file_bytes) refuse_damage();
  require_memory(member.size, memory);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0),
                                                                zip_fclose);
  if (!file) refuse_damage();
  std::string bytes(member.size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const zip_int64_t count = zip_fread(file.get(), &bytes[done], bytes.size() - done);
    if (count <= 0) refuse_damage();
    done += count;
  }
  // libzip compares the checksum once it is asked for more.
  if (char more = 0; zip_fread(file.get(), &more, 1) != 0) refuse_damage();
  return bytes;
}

}  // namespace

std::map<std::string, std::function<std::string()>> parse_npz(std::string_view bytes, int64_t memory) {
  if (!bytes.starts_with("PK")) throw InputError("not a .npz file; write one with numpy.savez");
  const std::shared_ptr<zip_t> archive = open_zip(bytes);
  std::map<std::string, std::function<std::string()>> members;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member{};
    if (zip_stat_index(archive.get(), index, 0, &member) != 0) refuse_damage();
    std::string_view name = member.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!members.emplace(name, [=] { return unpacked(archive.get(), member, bytes.size(), memory); }).second)
      throw InputError(fmt::format("it holds two arrays named '{}'", name));
  }
  return members;
}

}  // namespace plumb
