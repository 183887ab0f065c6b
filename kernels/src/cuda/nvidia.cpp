#include <cstdlib>
#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <vector>

#include "cuda/api.h"
#include "cuda/nccl_api.h"
#include "plumb/core/error.h"

namespace plumb::cuda {
namespace {

/// Patterns of folders, as toolkits and Python's NVIDIA wheels lay them out.
std::vector<std::string> likely_folders() {
  std::vector<std::string> folders;
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  for (const std::string& toolkit : {variable("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) folders.push_back(toolkit + "/lib*");
  }
  // The prefix of each program folder finds every toolkit and Python that the user can call by name, active
  // ones first.
  std::vector<std::string> prefixes;
  const std::string path = variable("PATH") + ":";
  for (size_t begin = 0, end = 0; (end = path.find(':', begin)) != std::string::npos; begin = end + 1) {
    if (path[begin] == '/') prefixes.push_back(path.substr(begin, end - begin) + "/..");
  }
  for (const std::string& prefix : prefixes) {
    folders.push_back(prefix + "/lib*");
    folders.push_back(prefix + "/lib/python3*/*-packages/nvidia/*/lib");
  }
  return folders;
}

void* open_matching(const std::string& pattern) {
  glob_t found{};
  void* library = nullptr;
  glob(pattern.c_str(), 0, nullptr, &found);
  for (size_t index = 0; index < found.gl_pathc && library == nullptr; ++index)
    library = dlopen(found.gl_pathv[index], RTLD_NOW);
  globfree(&found);
  return library;
}

void* open_library(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW);
  if (library != nullptr) return library;
  const std::string reason = dlerror();
  for (const std::string& folder : likely_folders()) {
    library = open_matching(fmt::format("{}/{}", folder, name));
    if (library != nullptr) return library;
  }
  throw InputError(
      fmt::format("{}. It was also looked for under CUDA_HOME, in /usr/local/cuda and beside each toolkit "
                  "and Python on PATH; add its folder to LD_LIBRARY_PATH",
                  reason));
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw InputError(fmt::format("NVIDIA's libraries are too old: {}", dlerror()));
}

}  // namespace

const Runtime& runtime() {
#define PLUMB_ADDRESS_OF(function) &::function,
  static constexpr Runtime table{PLUMB_RUNTIME_FUNCTIONS(PLUMB_ADDRESS_OF)};
  return table;
}

const Libraries& libraries() {
  static const Libraries loaded = [] {
    Libraries table;
#define PLUMB_FIND(function) find(library, #function, table.function);
    // First, since cuDNN opens it too, by name alone.
    void* library = open_library(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
    PLUMB_CUBLAS_FUNCTIONS(PLUMB_FIND)
    library = open_library(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
    PLUMB_CUDNN_FUNCTIONS(PLUMB_FIND)
    if (const size_t version = table.cudnnGetVersion(); version < 90800) {
      throw InputError(fmt::format("cuDNN {}.{} is too old: Plumb needs 9.8 or later", version / 10000,
                                   version % 10000 / 100));
    }
    return table;
  }();
  return loaded;
}

const Nccl& nccl() {
  static const Nccl loaded = [] {
    Nccl table{};
    void* library = open_library("libnccl.so.2");
    PLUMB_FIND(ncclGetUniqueId)
    PLUMB_FIND(ncclCommInitRank)
    PLUMB_FIND(ncclAllReduce)
    PLUMB_FIND(ncclCommGetAsyncError)
    PLUMB_FIND(ncclCommAbort)
    PLUMB_FIND(ncclGetErrorString)
    PLUMB_FIND(ncclGetLastError)
    return table;
  }();
  return loaded;
}

}  // namespace plumb::cuda
