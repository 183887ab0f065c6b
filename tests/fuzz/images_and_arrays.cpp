// clang-format off: jpeglib.h needs FILE and size_t first.
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <fmt/core.h>
#include <png.h>
#include <webp/decode.h>
#include <webp/encode.h>
#include <zlib.h>

#include "data/src/arrays/array.h"
#include "data/src/images/resized_crop.h"
#include "data/src/readers.h"
#include "target.h"

namespace plumb::fuzz {
namespace {

using namespace std::string_literals;

constexpr int64_t memory = 1 << 28;

/// Gathers the last sample of each part, which would show one that is shorter than it claims.
void gather_from(const Data& data) {
  for (const auto& part : {data.train, data.test}) {
    if (!part) continue;
    const Batch batch = part->make_batch(1);
    part->gather(std::array{part->size() - 1}, {}, batch);
    expect(batch.input.type() == data.format.input_type(1), "a batch has the format");
    if (data.format.classes == 0) continue;
    const int64_t label = batch.target.data<int64_t>()[0];
    expect(label >= 0 && label < data.format.classes, "a label is one of the classes");
  }
}

/// The first byte is the length of the labels' file, which the images' follows.
void read_idx(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string_view labels = bytes.substr(1, static_cast<uint8_t>(bytes[0]));
  put("t10k-labels-idx1-ubyte", labels);
  const std::filesystem::path images = put("t10k-images-idx3-ubyte", bytes.substr(1 + labels.size()));
  gather_from(load_idx(images.parent_path(),
                       {.format = {.input = {6}, .classes = 3}, .test_only = true, .memory = memory}));
}

Seeds idx_seeds() { return {"\12\0\0\10\1\0\0\0\2\2\1"s + "\0\0\10\3\0\0\0\2\0\0\0\2\0\0\0\3abcdefghijkl"s}; }

/// The first byte chooses the version, the second is the length of the file of names, and the records follow
/// that.
void read_cifar(std::string_view bytes) {
  if (bytes.size() < 2) return;
  const bool ten = bytes[0] == 10;
  const std::string_view names = bytes.substr(2, static_cast<uint8_t>(bytes[1]));
  put(ten ? "10/batches.meta.txt" : "100/coarse_label_names.txt", names);
  const std::filesystem::path records =
      put(ten ? "10/test_batch.bin" : "100/test.bin", bytes.substr(2 + names.size()));
  gather_from(load_cifar(records.parent_path(),
                         {.format = {.input = {3, 32, 32}, .classes = ten ? 10 : 20}, .test_only = true}));
}

Seeds cifar_seeds() {
  const std::string names = "a b c d e f g h i j\n", pixels(3 * 32 * 32, 'x');
  return {"\12\24" + names + "\3" + pixels, "\24\50" + names + names + "\4\110" + pixels};
}

/// As both the inputs and the targets of a workload that the first byte chooses.
void read_npy(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::array<SampleFormat, 4> formats{{{.input = {1}, .classes = 2},
                                             {.input = {2, 3}, .target = {6}},
                                             {.input = {2}, .vocabulary = 2, .classes = 2},
                                             {.input = {3, 1, 2}, .target = {6}}}};
  put("x.npy", bytes.substr(1));
  const std::filesystem::path folder = put("y.npy", bytes.substr(1)).parent_path();
  gather_from(load_arrays(folder, {.format = formats[bytes[0] & 3], .memory = memory}));
}

std::string npy_file(std::string_view type, std::string_view fortran, std::string_view shape,
                     const std::string& values) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type, fortran, shape);
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + values;
}

Seeds npy_seeds() {
  return {'\0' + npy_file(">i2", "False", "2,", "\0\1\0\3"s),
          '\1' + npy_file("<f4", "True", "2, 2, 3", std::string(48, 'A')),
          '\2' + npy_file("|b1", "False", "2, 2", "\0\1\1\0"s),
          '\3' + npy_file("|u1", "False", "2, 1, 2, 3", "abcdefghijkl")};
}

void read_npz(std::string_view bytes) {
  for (const auto& [name, unpack] : parse_npz(bytes, memory)) unpack();
}

std::string little_endian(uint64_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

/// Of one member, named x.npy.
std::string zip_file(bool deflated, bool zip64) {
  const std::string contents = "values";
  // One last block that is not compressed.
  const std::string packed = deflated ? "\1\6\0\xf9\xff"s + contents : contents;
  const std::string local = "PK\3\4" + std::string(26, '\0') + packed;
  const std::string extra = zip64 ? "\1\0\10\0"s + little_endian(contents.size(), 8) : "";
  const std::string entry =
      "PK\1\2" + std::string(6, '\0') + little_endian(deflated ? Z_DEFLATED : 0, 6) +
      little_endian(crc32(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()), 4) +
      little_endian(packed.size(), 4) + little_endian(zip64 ? 0xffffffff : contents.size(), 4) +
      little_endian(5, 2) + little_endian(extra.size(), 2) + std::string(14, '\0') + "x.npy" + extra;
  const std::string wide_end = "PK\6\6" + little_endian(44, 8) + std::string(12, '\0') + little_endian(1, 8) +
                               little_endian(1, 8) + little_endian(entry.size(), 8) +
                               little_endian(local.size(), 8) + "PK\6\7" + little_endian(0, 4) +
                               little_endian(local.size() + entry.size(), 8) + little_endian(1, 4);
  return local + entry + (zip64 ? wide_end : "") + "PK\5\6" + std::string(4, '\0') + little_endian(1, 2) +
         little_endian(1, 2) + little_endian(entry.size(), 4) + little_endian(local.size(), 6);
}

Seeds npz_seeds() { return {zip_file(false, false), zip_file(true, true)}; }

/// What Plumb does around its image libraries, BMP files, and EXIF data by itself.
void read_image(std::string_view bytes) {
  const int orientation = exif_orientation(bytes);
  expect(orientation >= 1 && orientation <= 8, "an orientation is from 1 to 8");
  if (bytes.starts_with("MM") || bytes.starts_with("II")) return;
  // A few bytes of WebP may rightly hold a gigabyte of one colour.
  if (int width = 0, height = 0;
      WebPGetInfo(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), &width, &height) != 0 &&
      int64_t{width} * height > 1 << 20)
    return;
  if (is_16_bit_png(bytes)) decode_png(bytes, std::nullopt);
  const Bitmap image = decode_image(bytes, PixelRange{7, 4095});
  for (const ImageReading& reading :
       {ImageReading{{3, 5, 2}}, ImageReading{{1, 2, 7}, {Resizing::Filter::lanczos, 0.5}}}) {
    std::vector<uint8_t> pixels(reading.shape.count());
    const Bitmap shown = as_shown(image, ground_for(image), reading.shape[0]);
    write_planes(resized(shown, reading.shape[2], reading.shape[1], reading.resize), pixels);
    write_planes(resized_crop(shown, {}, /*key=*/bytes.size(), reading.shape[2], reading.shape[1]), pixels);
  }
}

std::string gif_file() {
  return "GIF89a\2\0\2\0\x80\0\0abcdef!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2\x44\1\0;"s;
}

/// Of 2 x 2 pixels.
std::string bmp_file(int bits, int coding, const std::string& colours, const std::string& pixels) {
  return "BM" + little_endian(0, 8) + little_endian(54 + colours.size(), 4) + little_endian(40, 4) +
         little_endian(2, 4) + little_endian(2, 4) + little_endian(1, 2) + little_endian(bits, 2) +
         little_endian(coding, 4) + std::string(20, '\0') + colours + pixels;
}

std::string webp_file() {
  const std::array<uint8_t, 8> pixels{1, 2, 3, 4, 5, 6, 7, 8};
  uint8_t* start = nullptr;
  const size_t size = WebPEncodeLosslessRGBA(pixels.data(), 2, 1, pixels.size(), &start);
  std::string bytes(start, start + size);
  WebPFree(start);
  return bytes;
}

std::string png_file(png_uint_32 format) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = 4;
  image.height = 3;
  image.format = format;
  const std::vector<uint8_t> pixels(PNG_IMAGE_SIZE(image), 7);
  std::string bytes(1024, '\0');
  png_alloc_size_t size = bytes.size();
  png_image_write_to_memory(&image, bytes.data(), &size, /*convert_to_8_bit=*/0, pixels.data(), 0, nullptr);
  return bytes.substr(0, size);
}

std::string jpeg_file(J_COLOR_SPACE colours, int channels, const std::string& exif) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  std::array<unsigned char, 4096> block{};
  unsigned char* start = block.data();
  unsigned long size = block.size();
  jpeg_mem_dest(&info, &start, &size);
  info.image_width = 3;
  info.image_height = 1;
  info.input_components = channels;
  info.in_color_space = colours;
  jpeg_set_defaults(&info);
  if (channels == 3) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  const std::string marker = "Exif\0\0"s + exif;
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  std::array<JSAMPLE, 12> pixels{200, 100, 50};
  JSAMPROW row = pixels.data();
  jpeg_write_scanlines(&info, &row, 1);
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return {start, start + size};
}

Seeds image_seeds() {
  const std::string turned = "MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0"s;
  return {turned,
          gif_file(),
          webp_file(),
          bmp_file(4, 2, "abcdefgh", "\2\1\0\0\0\3\1\0\0\1"s),
          bmp_file(8, 0, "abcdefgh", "\0\1..\1\0.."s),
          bmp_file(16, 3, "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0"s, "abcdefgh"),
          png_file(PNG_FORMAT_RGBA),
          png_file(PNG_FORMAT_LINEAR_Y),
          jpeg_file(JCS_GRAYSCALE, 1, ""),
          jpeg_file(JCS_RGB, 3, turned),
          jpeg_file(JCS_CMYK, 4, turned)};
}

const Target idx("idx", read_idx, idx_seeds);
const Target cifar("cifar", read_cifar, cifar_seeds);
const Target npy("npy", read_npy, npy_seeds);
const Target npz("npz", read_npz, npz_seeds);
const Target image_file("image", read_image, image_seeds);

}  // namespace
}  // namespace plumb::fuzz
