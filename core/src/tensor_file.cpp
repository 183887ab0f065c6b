#include "plumb/core/tensor_file.h"

#include <algorithm>
#include <bit>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "plumb/core/files.h"

namespace plumb {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors values are copied as they lie");

constexpr const char* metadata_key = "__metadata__";
constexpr const char* version_key = "plumb_format_version";
constexpr const char* version = "1";
/// The limit that the format itself sets.
constexpr uint64_t max_header_bytes = 100'000'000;

template <class T>
std::vector<T> read_values(std::istream& stream, size_t count) {
  std::vector<T> values(count);
  if (!stream.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(T)))) {
    throw InputError("the file is cut off");
  }
  return values;
}

template <class Stored>
Tensor read_widened(std::istream& stream, const Shape& shape) {
  const std::vector<Stored> values = read_values<Stored>(stream, shape.count());
  if (const Stored most = std::ranges::max(values); !std::in_range<int64_t>(most))
    throw InputError(fmt::format("a tensor's value {} is too large", most));
  return Tensor::from(shape, std::vector<int64_t>(values.begin(), values.end()));
}

/// Any byte but 0 is true.
Tensor read_mask(std::istream& stream, const Shape& shape) {
  return Tensor::from(shape, read_values<uint8_t>(stream, shape.count())).to(DType::boolean);
}

struct Encoding {
  std::string_view name;
  DType dtype;
  /// For a type that is not read as it is stored: the bytes of a value, and how it is read.
  size_t stored_bytes = 0;
  Tensor (*widen)(std::istream&, const Shape&) = nullptr;
};

/// Of those with one dtype, the first is written.
constexpr auto encodings = std::to_array<Encoding>({{"F32", DType::float32},
                                                    {"F64", DType::float64},
                                                    {"I32", DType::int32},
                                                    {"I64", DType::int64},
                                                    {"U8", DType::uint8},
                                                    {"F16", DType::float16},
                                                    {"BF16", DType::bfloat16},
                                                    {"BOOL", DType::boolean, 1, read_mask},
                                                    {"I8", DType::int64, 1, read_widened<int8_t>},
                                                    {"I16", DType::int64, 2, read_widened<int16_t>},
                                                    {"U16", DType::int64, 2, read_widened<uint16_t>},
                                                    {"U32", DType::int64, 4, read_widened<uint32_t>},
                                                    {"U64", DType::int64, 8, read_widened<uint64_t>}});

struct Entry {
  std::string name;
  const Encoding* encoding;
  /// Nothing for a tensor with no values.
  std::optional<Shape> shape;
  uint64_t offset;
  uint64_t bytes;
};

std::vector<int64_t> whole_numbers(const Json& description, const char* key) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && value.get<int64_t>() >= 0;
  };
  const auto list = description.find(key);
  if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    throw InputError(fmt::format("'{}' must be a list of whole numbers", key));
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& description) {
  const auto dtype = description.find("dtype");
  if (dtype == description.end() || !dtype->is_string()) throw InputError("'dtype' must be a string");
  const auto* encoding = std::ranges::find(encodings, dtype->get<std::string>(), &Encoding::name);
  if (encoding == encodings.end()) {
    throw InputError(
        fmt::format("its type is {}; use F32, F64, F16, BF16, BOOL or whole numbers", dtype->dump()));
  }
  const std::vector<int64_t> sizes = whole_numbers(description, "shape");
  const std::optional<Shape> shape =
      std::ranges::count(sizes, 0) > 0 ? std::nullopt : std::optional(Shape(sizes));
  const size_t width = encoding->widen != nullptr ? encoding->stored_bytes : size_of(encoding->dtype);
  const int64_t bytes = shape ? shape->count() * static_cast<int64_t>(width) : 0;
  const std::vector<int64_t> offsets = whole_numbers(description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw InputError(fmt::format("{} [{}] takes {} bytes, but its 'data_offsets' are {}", encoding->name,
                                 fmt::join(sizes, ", "), bytes, description["data_offsets"].dump()));
  }
  return {name, encoding, shape, static_cast<uint64_t>(offsets[0]), static_cast<uint64_t>(bytes)};
}

/// In the order of the file. They must cover its data exactly, which bounds what reading allocates.
std::vector<Entry> parse_entries(const Json& header, uint64_t data_bytes) {
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.items()) {
    if (name == metadata_key) continue;
    try {
      entries.push_back(parse_entry(name, description));
    } catch (const InputError& error) {
      throw InputError(fmt::format("tensor '{}': {}", name, error.what()));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.offset, entry.bytes); });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.offset != end) {
      throw InputError(
          fmt::format("tensor '{}' starts at byte {} of the data, but the one before it ends at {}",
                      entry.name, entry.offset, end));
    }
    end += entry.bytes;
    if (end > data_bytes) {
      throw InputError(
          fmt::format("the file is cut off: tensor '{}' ends at byte {}, but there are {} bytes of data",
                      entry.name, end, data_bytes));
    }
  }
  if (end != data_bytes) {
    throw InputError(fmt::format("the file is too long: {} bytes follow its last tensor", data_bytes - end));
  }
  return entries;
}

Metadata parse_metadata(const Json& header) {
  const auto object = header.find(metadata_key);
  if (object == header.end() || object->is_null()) return {};
  if (!object->is_object() || !std::all_of(object->begin(), object->end(), std::mem_fn(&Json::is_string))) {
    throw InputError(fmt::format("'{}' must be an object of strings", metadata_key));
  }
  auto metadata = object->get<Metadata>();
  if (const auto found = metadata.find(version_key); found != metadata.end() && found->second != version) {
    throw InputError(fmt::format("its {} is {}, and this build reads {}; use a newer Plumb", version_key,
                                 found->second, version));
  }
  return metadata;
}

Tensor read_tensor(std::istream& stream, const Entry& entry, const Shape& shape) {
  if (entry.encoding->widen != nullptr) return entry.encoding->widen(stream, shape);
  const Tensor tensor =
      Tensor::from_bytes({shape, entry.encoding->dtype}, read_values<std::byte>(stream, entry.bytes));
  return is_half(tensor.dtype()) ? tensor.to(DType::float32) : tensor;
}

struct FileHeader {
  Metadata metadata;
  std::vector<Entry> entries;
};

/// Leaves the stream at the first tensor.
FileHeader read_header(std::istream& stream, uint64_t file_bytes) {
  const uint64_t header_bytes = read_values<uint64_t>(stream, 1)[0];
  const uint64_t remaining = file_bytes - sizeof header_bytes;
  if (header_bytes > max_header_bytes || (remaining > 0 && stream.peek() != '{')) {
    throw InputError("not a safetensors file (from PyTorch, save with safetensors.torch.save_file)");
  }
  if (header_bytes > remaining) {
    throw InputError(fmt::format("the file is cut off: its header takes {} bytes, but {} are there",
                                 header_bytes, remaining));
  }
  const Json header =
      Json::parse(read_values<char>(stream, header_bytes), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError("its safetensors header is not valid JSON");
  return {parse_metadata(header), parse_entries(header, remaining - header_bytes)};
}

enum class Reading : uint8_t { metadata, all };

TensorFile read_contents(const std::filesystem::path& path, Reading reading) {
  std::ifstream stream = open_file(path);
  try {
    auto [metadata, entries] = read_header(stream, std::filesystem::file_size(path));
    TensorFile file{.metadata = std::move(metadata)};
    if (reading == Reading::metadata) return file;
    for (const Entry& entry : entries) {
      if (entry.shape) file.tensors.emplace(entry.name, read_tensor(stream, entry, *entry.shape));
    }
    return file;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

std::string make_header(const NamedTensors& tensors, Metadata metadata) {
  metadata["format"] = "pt";
  metadata[version_key] = version;
  Json header = {{metadata_key, metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) throw InputError(fmt::format("cannot save '{}': the tensor is undefined", name));
    if (name == metadata_key) throw InputError(fmt::format("a tensor cannot be named '{}'", name));
    header[name] = {{"dtype", std::ranges::find(encodings, tensor.dtype(), &Encoding::dtype)->name},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.type().bytes()}}};
    offset += tensor.type().bytes();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), sizeof(uint64_t)), ' ');
  return text;
}

}  // namespace

TensorFile read_tensor_file(const std::filesystem::path& path) { return read_contents(path, Reading::all); }

Metadata read_tensor_file_metadata(const std::filesystem::path& path) {
  return read_contents(path, Reading::metadata).metadata;
}

void write_tensor_file(const std::filesystem::path& path, const TensorFile& file) {
  // Widest type first, so that every value is aligned for readers that map the file.
  NamedTensors tensors(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const auto& named) { return size_of(named.second.dtype()); });
  const std::string header = make_header(tensors, file.metadata);

  write_file(path, [&](const AppendBytes& append) {
    const uint64_t header_bytes = header.size();
    append({reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes});
    append(header);
    std::string values;
    for (const auto& [name, tensor] : tensors) {
      values.resize(tensor.type().bytes());
      tensor.to_bytes(std::as_writable_bytes(std::span(values)));
      append(values);
    }
  });
}

}  // namespace plumb
