#include <algorithm>
#include <fmt/format.h>

#include "cli/text.h"
#include "commands.h"
#include "data/public_sets.h"
#include "data/run_transfer.h"
#include "plumb/core/files.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

PublicSet set_named(const std::string& name, const std::vector<PublicSet>& sets) {
  std::vector<std::string> names;
  for (const PublicSet& set : sets) {
    if (names.emplace_back(set.name) == name) return set;
  }
  throw InputError(fmt::format("there is no public set '{}'; use one of {}", name, fmt::join(names, ", ")));
}

std::string address_of(const PublicFile& file, const std::optional<std::string>& mirror) {
  std::string url = mirror ? *mirror + (mirror->ends_with('/') ? "" : "/") + file.name() : file.url;
  if (!url.starts_with("http://") && !url.starts_with("https://"))
    throw InputError(fmt::format("{}: an address must start with http:// or https://", url));
  return url;
}

}  // namespace

void data_get(const GetOptions& options) {
  const PublicSet set = set_named(options.name, public_sets(options.catalogue));
  const fs::path folder = options.out.value_or(set.name);
  for (const PublicFile& file : set.files) {
    const std::string url = address_of(file, options.mirror);
    const fs::path path = folder / file.name();
    std::error_code error;
    fs::create_directories(folder, error);
    if (error)
      throw InputError(fmt::format("{}: cannot make this folder: {}", folder.string(), error.message()));
    const bool was_there = fs::exists(path, error);
    if (!was_there) check_writable(path);
    run_transfer({"download", url, path, std::to_string(file.bytes), file.sha256}, file.name(), file.bytes);
    fmt::print("{} {}, with the right checksum\n", path.string(),
               was_there ? "is already there" : "is downloaded");
  }
  fmt::print("use it with {}\n", set.vectors.empty() ? "--data " + shell_word(folder)
                                                     : "--word-vectors " + shell_word(folder / set.vectors));
}

void data_list(const std::optional<std::string>& catalogue) {
  std::vector<Row> rows{{"name", "download", "what it is"}};
  for (const PublicSet& set : public_sets(catalogue)) {
    double bytes = 0;
    for (const PublicFile& file : set.files) bytes += static_cast<double>(file.bytes);
    rows.push_back({set.name, byte_size(bytes), set.about});
  }
  print_table("lrl", rows);
}

}  // namespace plumb::cli
