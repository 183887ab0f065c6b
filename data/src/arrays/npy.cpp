#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fmt/core.h>
#include <limits>
#include <utility>

#include "arrays/array.h"
#include "memory_limit.h"
#include "plumb/core/half.h"
#include "text/strings.h"

// https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html

namespace plumb {
namespace {

[[noreturn]] void refuse_header() { throw InputError("its .npy header is damaged"); }

/// What follows a key in the header, which is a Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) refuse_header();
  return header.substr(start);
}

/// The text before `closing`, after the value's first character.
std::string_view enclosed(std::string_view value, char closing) {
  const size_t end = value.find(closing, 1);
  if (end == std::string_view::npos) refuse_header();
  return value.substr(1, end - 1);
}

std::vector<int64_t> parse_sizes(std::string_view value) {
  if (!value.starts_with('(')) refuse_header();
  const std::string_view list = enclosed(value, ')');
  // Python 2 wrote an L after each.
  constexpr std::string_view between = ", L";
  std::vector<int64_t> sizes;
  for (size_t at = list.find_first_not_of(between); at != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&list[at], list.data() + list.size(), sizes.emplace_back());
    if (error != std::errc()) refuse_header();
    at = list.find_first_not_of(between, end - list.data());
  }
  return sizes;
}

template <class Stored, class Held>
NumberArray convert(const Shape& shape, std::string_view bytes, bool big_endian, int64_t memory) {
  const size_t promised = shape.count() * sizeof(Stored);
  if (bytes.size() != promised) {
    throw InputError(fmt::format("the file is {}: its header promises {} bytes of values, and it holds {}",
                                 bytes.size() < promised ? "cut off" : "too long", promised, bytes.size()));
  }
  require_memory(shape.count() * sizeof(Held), memory);
  std::vector<Held> values(shape.count());
  for (size_t i = 0; i < values.size(); ++i) {
    std::array<char, sizeof(Stored)> raw{};
    std::memcpy(raw.data(), &bytes[i * raw.size()], raw.size());
    if (big_endian) std::ranges::reverse(raw);
    const auto value = std::bit_cast<Stored>(raw);
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      if (value > std::numeric_limits<int64_t>::max())
        throw InputError(fmt::format("its value {} is too large", value));
    }
    values[i] = static_cast<Held>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
  return {shape, std::move(values)};
}

NumberArray read_values(std::string_view type, const Shape& shape, std::string_view bytes, int64_t memory) {
  using Convert = NumberArray (*)(const Shape&, std::string_view, bool, int64_t);
  static const std::map<std::string_view, Convert> conversions{
      {"b1", convert<uint8_t, int64_t>}, {"u1", convert<uint8_t, uint8_t>},
      {"i1", convert<int8_t, int64_t>},  {"u2", convert<uint16_t, int64_t>},
      {"i2", convert<int16_t, int64_t>}, {"u4", convert<uint32_t, int64_t>},
      {"i4", convert<int32_t, int64_t>}, {"u8", convert<uint64_t, int64_t>},
      {"i8", convert<int64_t, int64_t>}, {"f2", convert<Float16, float>},
      {"f4", convert<float, float>},     {"f8", convert<double, float>}};
  if (type.find_first_of("<>|=") != 0) refuse_header();
  if (type.substr(1).starts_with('O')) {
    throw InputError(
        "it holds pickled Python objects, which are never read; save rows of numbers of one length");
  }
  const auto conversion = conversions.find(type.substr(1));
  if (conversion == conversions.end()) {
    throw InputError(
        fmt::format("its type is {}; save it as whole or floating-point numbers", in_quotes(type)));
  }
  return conversion->second(shape, bytes, /*big_endian=*/type[0] == '>', memory);
}

}  // namespace

NumberArray transposed(const NumberArray& array, const std::vector<int>& axes) {
  const int rank = array.shape.rank();
  std::vector<int64_t> strides(rank, 1), sizes, steps;
  for (int axis = rank - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * array.shape[axis];
  for (const int axis : axes) {
    sizes.push_back(array.shape[axis]);
    steps.push_back(strides[axis]);
  }
  const auto move_values = [&]<class T>(const std::vector<T>& values) {
    std::vector<T> moved(values.size());
    Shape::Index index{};
    int64_t from = 0;
    for (T& value : moved) {
      value = values[from];
      for (int axis = rank - 1; axis >= 0; --axis) {
        from += steps[axis];
        if (++index[axis] < sizes[axis]) break;
        from -= steps[axis] * std::exchange(index[axis], 0);
      }
    }
    return NumberArray{Shape(sizes), std::move(moved)};
  };
  return std::visit(move_values, array.values);
}

NumberArray parse_npy(std::string_view bytes, int64_t memory) {
  constexpr std::string_view magic = "\x93NUMPY";
  constexpr size_t longest_preamble = 12;
  if (!bytes.starts_with(magic) || bytes.size() < longest_preamble)
    throw InputError("not a .npy file; write one with numpy.save");
  const int version = static_cast<uint8_t>(bytes[magic.size()]);
  if (version < 1 || version > 3)
    throw InputError(fmt::format("its .npy version is {}, not 1 to 3", version));
  bytes.remove_prefix(magic.size() + 2);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  bytes.remove_prefix(length_bytes);
  if (length > bytes.size()) throw InputError("the file is cut off within its header");
  const std::string_view header = bytes.substr(0, length);

  const std::string_view type = value_of(header, "descr");
  if (type.starts_with('['))
    throw InputError("it holds records with named fields; save a plain array of numbers");
  const std::string_view order = value_of(header, "fortran_order");
  const bool fortran = order.starts_with("True");
  if (!fortran && !order.starts_with("False")) refuse_header();
  std::vector<int64_t> sizes = parse_sizes(value_of(header, "shape"));
  if (std::ranges::count(sizes, 0) > 0) throw InputError("the array is empty");

  if (fortran) std::ranges::reverse(sizes);
  NumberArray array = read_values(enclosed(type, type[0]), Shape(sizes), bytes.substr(length), memory);
  if (!fortran) return array;
  std::vector<int> reversed;
  for (int axis = array.shape.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return transposed(array, reversed);
}

}  // namespace plumb
