#include <array>
#include <cstdlib>
#include <curl/curl.h>
#include <fmt/format.h>
#include <memory>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <vector>

#include "cli/text.h"
#include "new_file.h"
#include "plumb/core/files.h"
#include "transfer.h"

namespace plumb::transfer {
namespace {

namespace fs = std::filesystem;

constexpr long patience_seconds = 30;
constexpr long max_redirects = 10;

std::string sha256_of(const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!context || EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) != 1)
    throw Error("OpenSSL has no SHA-256");
  std::ifstream file = open_file(path);
  std::vector<char> block(size_t{1} << 20);
  while (file.read(block.data(), std::ssize(block)).gcount() > 0)
    EVP_DigestUpdate(context.get(), block.data(), file.gcount());
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

struct Receiver {
  /// An exception must not pass through libcurl.
  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) {
    Receiver& receiver = *static_cast<Receiver*>(self);
    try {
      receiver.received += static_cast<int64_t>(count);
      if (receiver.received > receiver.wanted.bytes)
        throw Error(fmt::format("{}: it has more than the {} bytes expected", receiver.wanted.url,
                                receiver.wanted.bytes));
      receiver.file.append({bytes, count});
      receiver.on_progress(receiver.received);
      return count;
    } catch (...) {
      receiver.failure = std::current_exception();
      return 0;
    }
  }

  const Download& wanted;
  const OnProgress& on_progress;
  NewFile file;
  int64_t received = 0;
  std::exception_ptr failure{};
};

void fetch(const Download& wanted, const fs::path& path, const OnProgress& on_progress) {
  Receiver receiver{wanted, on_progress, NewFile(path)};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, wanted.url.c_str());
#if LIBCURL_VERSION_NUM >= 0x075500
  set(CURLOPT_PROTOCOLS_STR, "http,https");
#else
  set(CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
#endif
  // libcurl names its own certificates to OpenSSL, which then does not look at these variables.
  for (const auto& [variable, option] :
       {std::pair{"SSL_CERT_FILE", CURLOPT_CAINFO}, {"SSL_CERT_DIR", CURLOPT_CAPATH}}) {
    if (const char* place = std::getenv(variable); place != nullptr && *place != 0) set(option, place);
  }
  set(CURLOPT_USERAGENT, "plumb");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, max_redirects);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_CONNECTTIMEOUT, patience_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, patience_seconds);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, Receiver::receive);
  set(CURLOPT_WRITEDATA, &receiver);

  const CURLcode result = curl_easy_perform(curl.get());
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (result != CURLE_OK) {
    const bool distrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    throw Error(
        fmt::format("{}: cannot download it: {}; {}, or name another server with --mirror", wanted.url,
                    cause[0] != 0 ? cause.data() : curl_easy_strerror(result),
                    distrusted ? "set SSL_CERT_FILE to the certificates that you trust" : "try again"));
  }
  receiver.file.close();
}

}  // namespace

void download(const Download& wanted, const OnProgress& on_progress) {
  if (fs::exists(wanted.file)) {
    if (sha256_of(wanted.file) == wanted.sha256) return;
    throw InputError(wanted.file.string() +
                     " is already there, and is not the published file; remove it, or choose another --out");
  }
  const fs::path folder = wanted.file.parent_path();
  if (const auto free = static_cast<double>(fs::space(folder).available);
      free < static_cast<double>(wanted.bytes)) {
    throw InputError(fmt::format("{} needs {}, and its disk has {} free", wanted.file.string(),
                                 cli::byte_size(static_cast<double>(wanted.bytes)), cli::byte_size(free)));
  }
  // Hidden from the readers. The next try writes over what a kill leaves.
  const Unfinished part{folder / ("." + wanted.file.filename().string() + ".part")};
  fetch(wanted, part.path, on_progress);
  if (const std::string found = sha256_of(part.path); found != wanted.sha256)
    throw Error(fmt::format("{}: its SHA-256 checksum is {}, not {}, so it was not kept", wanted.url, found,
                            wanted.sha256));
  fs::rename(part.path, wanted.file);
}

}  // namespace plumb::transfer
