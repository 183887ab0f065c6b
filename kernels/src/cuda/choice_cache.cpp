#include "cuda/choice_cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "plumb/core/files.h"

namespace plumb::cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Choice, kernel, faults)

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Choices = std::map<std::string, Choice>;

constexpr int format_version = 1;

/// The size and date of the program, or shared library, that this code was linked into.
std::string build_stamp() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(&format_version, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const fs::path file = object != nullptr && *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
  std::error_code unknown;
  return fmt::format("{} {}", fs::file_size(file, unknown),
                     fs::last_write_time(file, unknown).time_since_epoch().count());
}

/// Keeps other processes out of a folder's files. Where it cannot, writes are still atomic.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : file_(folder.empty() ? -1 : open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (file_ >= 0) flock(file_, LOCK_EX);
  }
  ~FolderLock() {
    if (file_ >= 0) close(file_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int file_;
};

/// What could not be saved, by file and identity, so that the devices of one process still choose alike.
struct Unsaved {
  std::mutex mutex;
  std::map<std::pair<fs::path, std::string>, Choices> choices;
};

Unsaved& unsaved() {
  static Unsaved instance;
  return instance;
}

/// The caller holds the mutex of unsaved().
Choices load(const fs::path& path, const std::string& identity) {
  if (const auto kept = unsaved().choices.find({path, identity}); kept != unsaved().choices.end())
    return kept->second;
  try {
    const Json file = Json::parse(read_file(path));
    if (file.at("format_version") != format_version || file.at("identity") != identity) return {};
    return file.at("choices").get<Choices>();
  } catch (const std::exception&) {
    return {};
  }
}

/// The caller holds the mutex of unsaved().
void save(const fs::path& path, const std::string& identity, const Choices& choices) {
  const Json file = {{"format_version", format_version}, {"identity", identity}, {"choices", choices}};
  try {
    write_file(path, file.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
    unsaved().choices.erase({path, identity});
  } catch (const std::exception&) {
    unsaved().choices[{path, identity}] = choices;
  }
}

}  // namespace

fs::path default_cache_folder() { return user_cache_folder("kernels"); }

ChoiceCache::ChoiceCache(const std::string& identity, const fs::path& folder)
    : identity_(fmt::format("{}, build {}", identity, build_stamp())) {
  if (!folder.empty()) path_ = folder / fmt::format("{:016x}.json", std::hash<std::string>()(identity_));
  const std::scoped_lock lock(unsaved().mutex);
  choices_ = load(path_, identity_);
}

Choice ChoiceCache::find(const std::string& signature) const {
  const auto found = choices_.find(signature);
  return found != choices_.end() ? found->second : Choice();
}

void ChoiceCache::update(const std::string& signature, const std::function<void(Choice&)>& change) {
  std::error_code unwritable;
  fs::create_directories(path_.parent_path(), unwritable);
  const std::scoped_lock lock(unsaved().mutex);
  const FolderLock folder_lock(path_.parent_path());
  Choices latest = load(path_, identity_);
  latest.merge(choices_);
  choices_ = std::move(latest);
  change(choices_[signature]);
  save(path_, identity_, choices_);
}

}  // namespace plumb::cuda
