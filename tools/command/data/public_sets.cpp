#include "data/public_sets.h"

#include <algorithm>
#include <cctype>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "plumb/core/files.h"

namespace plumb::cli {
namespace {

using Json = nlohmann::json;

/// docs/data.md says where the checksums are from.
std::vector<PublicSet> built_in_sets() {
  return {{"fashion-mnist",
           "70,000 grey 28x28 images of clothes (Xiao, Rasul and Vollgraf)",
           {{"https://storage.googleapis.com/tensorflow/tf-keras-datasets/train-images-idx3-ubyte.gz",
             26'421'880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
            {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/train-labels-idx1-ubyte.gz", 29'515,
             "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
            {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/t10k-images-idx3-ubyte.gz",
             4'422'102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
            {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/t10k-labels-idx1-ubyte.gz", 5'148,
             "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"}}},
          {"mnist",
           "70,000 grey 28x28 images of digits (LeCun, Cortes and Burges)",
           {{"https://storage.googleapis.com/cvdf-datasets/mnist/train-images-idx3-ubyte.gz", 9'912'422,
             "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
            {"https://storage.googleapis.com/cvdf-datasets/mnist/train-labels-idx1-ubyte.gz", 28'881,
             "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
            {"https://storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz", 1'648'877,
             "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
            {"https://storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz", 4'542,
             "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}}},
          {"cifar10",
           "60,000 colour 32x32 images in 10 classes (Krizhevsky, Nair and Hinton)",
           {{"https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", 170'052'171,
             "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}}},
          {"cifar100",
           "The like in 100 classes (Krizhevsky, Nair and Hinton)",
           {{"https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", 168'513'733,
             "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"}}},
          {"imdb",
           "50,000 film reviews, good or bad (Maas and others)",
           {{"https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz", 84'125'825,
             "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"}}},
          {"glove",
           "Vectors of 400,000 words (Pennington, Socher and Manning)",
           {{"https://nlp.stanford.edu/data/glove.6B.zip", 862'182'613,
             "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"}},
           "glove.6B.zip/glove.6B.50d.txt"},
          {"taxi",
           "New York taxi passengers per half hour (NYC TLC; Numenta)",
           {{"https://raw.githubusercontent.com/numenta/NAB/v1.1/data/realKnownCause/nyc_taxi.csv", 265'771,
             "d8fa6f7f0734bf5c8be12c52a94e20a82664c397d9dec4449156bd453d32856d"}}}};
}

/// Whether it can name a file in a folder, and nothing else.
bool is_plain_name(const std::string& name) {
  return !name.empty() && name[0] != '.' &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

PublicFile parse_file(const Json& described) {
  PublicFile file{described.at("url"), described.at("bytes"), described.at("sha256")};
  if (!is_plain_name(file.name()))
    throw InputError(fmt::format("the url '{}' must end with a file's name", file.url));
  if (file.bytes < 1) throw InputError(fmt::format("the bytes of {} must be 1 or more", file.name()));
  if (file.sha256.size() != 64 || file.sha256.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw InputError(fmt::format("the sha256 of {} must be 64 digits of 0 to 9 and a to f", file.name()));
  return file;
}

std::vector<PublicSet> parse_catalogue(const std::string& text) {
  const Json catalogue = Json::parse(text);
  std::vector<PublicSet> sets;
  for (const auto& [name, described] : catalogue.get_ref<const Json::object_t&>()) {
    if (!is_plain_name(name)) throw InputError(fmt::format("'{}' cannot name a set's folder", name));
    sets.push_back({name, described.value("about", ""), {}});
    for (const Json& file : described.at("files")) sets.back().files.push_back(parse_file(file));
  }
  return sets;
}

std::string letters_and_digits(const std::string& text) {
  std::string kept;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0) kept += static_cast<char>(std::tolower(letter));
  }
  return kept;
}

/// The longest name in the path's last part, since one may hold another.
std::string set_named_in(const std::filesystem::path& path) {
  const std::string letters =
      letters_and_digits((path.has_filename() ? path : path.parent_path()).filename());
  std::string found;
  for (const PublicSet& set : built_in_sets()) {
    const bool named = set.vectors.empty() && letters.find(letters_and_digits(set.name)) != std::string::npos;
    if (named && set.name.size() > found.size()) found = set.name;
  }
  return found;
}

std::string set_suiting(const SampleFormat& format) {
  if (format.classes == 0) return format.input.rank() == 2 ? "taxi" : "";
  if (format.vocabulary > 0) return "imdb";
  if (format.input.count() == 28 * 28) return "mnist";
  if (format.input.count() == 3 * 32 * 32) return format.classes > 10 ? "cifar100" : "cifar10";
  return "";
}

}  // namespace

std::vector<PublicSet> public_sets(const std::optional<std::string>& catalogue) {
  if (!catalogue) return built_in_sets();
  constexpr uintmax_t max_bytes = 1 << 20;
  std::error_code unreadable;
  if (std::filesystem::file_size(*catalogue, unreadable) > max_bytes && !unreadable)
    throw InputError(*catalogue + ": a catalogue may have 1 MiB at most");
  const std::string text = read_file(*catalogue);
  try {
    return parse_catalogue(text);
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("{}: not a catalogue as docs/data.md describes one: {}", *catalogue, error.what()));
  }
}

std::string how_to_get_data(const std::filesystem::path& path, const SampleFormat& format) {
  const std::string named = set_named_in(path);
  const std::string name = named.empty() ? set_suiting(format) : named;
  if (name.empty()) return "`plumb data list` names the public sets that `plumb data get NAME` downloads";
  if (named.empty() || path.has_extension())
    return fmt::format("for a public set, run `plumb data get {0}` and give --data {0}", name);
  return fmt::format("to download it, run `plumb data get {}{}`", name,
                     path == name ? "" : " --out " + shell_word(path));
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("/._-").find(letter) != std::string_view::npos;
  };
  std::string word = text.starts_with('-') ? "./" : "";
  if (std::ranges::all_of(text, is_plain)) return word + text;
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return "'" + word + "'";
}

}  // namespace plumb::cli
