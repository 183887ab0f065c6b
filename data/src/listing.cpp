#include "listing.h"

#include <algorithm>
#include <array>
#include <fmt/core.h>

namespace plumb {

namespace fs = std::filesystem;

namespace {

bool is_visible(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  constexpr std::array of_systems{"__MACOSX", "Thumbs.db", "desktop.ini", "lost+found"};
  return !name.starts_with('.') && std::ranges::count(of_systems, name) == 0;
}

}  // namespace

std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::ranges::copy_if(fs::directory_iterator(folder), std::back_inserter(entries), is_visible);
  std::ranges::sort(entries, {},
                    [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

bool leads_to(FileKind kind, const fs::path& folder, int depth) {
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& entry) {
    if (!is_visible(entry)) return false;
    return entry.is_directory() ? depth > 0 && leads_to(kind, entry, depth - 1) : kind(entry);
  });
}

std::vector<fs::path> folders_of(FileKind kind, const fs::path& folder) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (entry.is_directory() && leads_to(kind, entry)) folders.push_back(entry);
  }
  return folders;
}

void note_loose_samples(const fs::path& folder, FileKind kind, std::vector<std::string>& notices) {
  std::vector<fs::directory_entry> files = visible_entries(folder);
  std::erase_if(files,
                [&](const fs::directory_entry& entry) { return entry.is_directory() || !kind(entry); });
  if (files.empty()) return;
  notices.push_back(fmt::format("skipped {}{}, beside the data set", files[0].path().string(),
                                files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : ""));
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string extension_of(const fs::path& path) { return lower_case(path.extension()); }

std::optional<Part> part_named(const std::string& name) {
  const std::string word = lower_case(name);
  if (word == "train" || word == "training") return Part::train;
  if (word == "val" || word == "valid" || word == "validation" || word == "dev") return Part::validation;
  if (word == "test" || word == "testing") return Part::test;
  return std::nullopt;
}

}  // namespace plumb
