#include "plumb/core/tensor_file.h"

#include <cmath>
#include <csignal>
#include <sys/resource.h>

#include "data/scratch.h"
#include "plumb/core/files.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

class TensorFileTest : public ScratchTest {
 protected:
  fs::path put_file(const std::string& header, const std::string& data) const {
    return put("t.safetensors", bytes_of<uint64_t>({header.size()}) + header + data);
  }
  std::function<void()> reading(const std::string& header, size_t data_bytes) const {
    return [=, this] { read_tensor_file(put_file(header, std::string(data_bytes, '\0'))); };
  }
};

TEST_F(TensorFileTest, KeepsEveryTypeAndTheMetadata) {
  write_tensor_file(folder / "t", {.tensors = {{"a", Tensor::from<uint8_t>({3}, {1, 2, 255})},
                                               {"b", Tensor::from<float>({1, 2}, {0.5, -2})},
                                               {"c", Tensor::from<int64_t>({}, {int64_t{1} << 40})},
                                               {"d", Tensor::from<double>({1}, {0.1})},
                                               {"é", Tensor::from<int32_t>({1}, {-7})}},
                                   .metadata = {{"note", "a \"b\"\n"}}});
  const TensorFile file = read_tensor_file(folder / "t");
  EXPECT_THAT(file.tensors.at("a").to_vector<uint8_t>(), ElementsAre(1, 2, 255));
  EXPECT_THAT(file.tensors.at("b").to_vector(), ElementsAre(0.5, -2));
  EXPECT_EQ(file.tensors.at("b").shape(), Shape({1, 2}));
  EXPECT_THAT(file.tensors.at("c").to_vector<int64_t>(), ElementsAre(int64_t{1} << 40));
  EXPECT_EQ(file.tensors.at("c").shape().rank(), 0);
  EXPECT_THAT(file.tensors.at("d").to_vector<double>(), ElementsAre(0.1));
  EXPECT_THAT(file.tensors.at("é").to_vector<int32_t>(), ElementsAre(-7));
  EXPECT_EQ(file.metadata,
            (Metadata{{"format", "pt"}, {"note", "a \"b\"\n"}, {"plumb_format_version", "1"}}));
}

TEST_F(TensorFileTest, HoldsRankFourInPyTorchsOrder) {
  const std::string values = bytes_of<float>({1, 2, 3, 4});
  const TensorFile file =
      read_tensor_file(put_file(R"({"w":{"dtype":"F32","shape":[1,2,1,2],"data_offsets":[0,16]}})", values));
  const std::span<float> memory = file.tensors.at("w").data();
  EXPECT_THAT(std::vector(memory.begin(), memory.end()), ElementsAre(1, 3, 2, 4));
  write_tensor_file(folder / "copy", file);
  EXPECT_TRUE(read_file(folder / "copy").ends_with(values));
}

TEST_F(TensorFileTest, WidensSixteenBitValues) {
  const TensorFile file = read_tensor_file(put_file(
      R"({"half":{"dtype":"F16","shape":[6],"data_offsets":[0,12]},
          "brain":{"dtype":"BF16","shape":[2],"data_offsets":[12,16]}})",
      bytes_of<uint16_t>({0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0x7e00, 0x3f80, 0xc049})));
  EXPECT_THAT(file.tensors.at("half").to_vector(),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -INFINITY, testing::IsNan()));
  EXPECT_THAT(file.tensors.at("brain").to_vector(), ElementsAre(1, -3.140625));
}

TEST_F(TensorFileTest, WidensBooleansAndWholeNumbersAndLeavesOutEmptyTensors) {
  const auto read = [&](const std::string& type, size_t width) {
    const std::string end = std::to_string(2 * width);
    const TensorMap tensors =
        read_tensor_file(put_file(R"({"a":{"dtype":")" + type + R"(","shape":[2],"data_offsets":[0,)" + end +
                                      R"(]},"empty":{"dtype":"F32","shape":[3,0],"data_offsets":[0,0]}})",
                                  '\1' + std::string(width - 1, '\0') +
                                      std::string(width, type == "BOOL" ? '\0' : '\xff')))
            .tensors;
    EXPECT_EQ(tensors.size(), 1);
    return tensors.at("a").to_vector<int64_t>();
  };
  EXPECT_THAT(read("BOOL", 1), ElementsAre(1, 0));
  EXPECT_THAT(read("I8", 1), ElementsAre(1, -1));
  EXPECT_THAT(read("I16", 2), ElementsAre(1, -1));
  EXPECT_THAT(read("U16", 2), ElementsAre(1, 65'535));
  EXPECT_THAT(read("U32", 4), ElementsAre(1, 4'294'967'295));
  EXPECT_THAT([&] { read("U64", 8); }, Refuses("too large"));
}

TEST_F(TensorFileTest, KeepsAMask) {
  const std::vector<bool> values{true, false, true};
  write_tensor_file(folder / "mask", {.tensors = {{"m", Tensor::from({3}, values)}}});
  EXPECT_EQ(read_tensor_file(folder / "mask").tensors.at("m").to_vector<bool>(), values);
}

TEST_F(TensorFileTest, RefusesAHeaderThatDoesNotMatchTheData) {
  const std::string two_floats = R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})";
  EXPECT_THAT(reading(two_floats, 7), Refuses("t.safetensors", "cut off", "'w'"));
  EXPECT_THAT(reading(two_floats, 9), Refuses("too long"));
  EXPECT_THAT(reading(R"({"w":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", 8),
              Refuses("'w'", "12 bytes"));
  EXPECT_THAT(reading(R"({"w":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}})", 8),
              Refuses("cut off"));
  EXPECT_THAT(reading(R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},
                          "b":{"dtype":"U8","shape":[4],"data_offsets":[2,6]}})",
                      6),
              Refuses("'b' starts at byte 2"));
}

TEST_F(TensorFileTest, RefusesAHeaderItCannotUse) {
  EXPECT_THAT(reading("{nonsense", 0), Refuses("not valid JSON"));
  EXPECT_THAT(reading(R"({"w":3})", 0), Refuses("'w'", "'dtype'"));
  EXPECT_THAT(reading(R"({"w":{"dtype":"C64","shape":[1],"data_offsets":[0,8]}})", 8), Refuses("C64", "F32"));
  EXPECT_THAT(reading(R"({"w":{"dtype":"U8","shape":[-1],"data_offsets":[0,1]}})", 1), Refuses("'shape'"));
  EXPECT_THAT(reading(R"({"w":{"dtype":"U8","shape":[0],"data_offsets":[0,1]}})", 1),
              Refuses("'w'", "0 bytes"));
  EXPECT_THAT(reading(R"({"__metadata__":{"epoch":3}})", 0), Refuses("strings"));
  EXPECT_THAT(reading(R"({"__metadata__":{"plumb_format_version":"2"}})", 0), Refuses("newer Plumb"));
}

TEST_F(TensorFileTest, RefusesWhatIsNotATensorFile) {
  EXPECT_THAT([&] { read_tensor_file(folder / "absent"); }, Refuses("absent", "No such file"));
  EXPECT_THAT([&] { read_tensor_file(folder); }, Refuses("not a regular file"));
  EXPECT_THAT([&] { read_tensor_file(put("model.pt", "PK\3\4 a zip archive")); },
              Refuses("model.pt", "not a safetensors file"));
}

TEST_F(TensorFileTest, RefusesEveryCutOffCopy) {
  write_tensor_file(folder / "whole", {.tensors = {{"w", Tensor::zeros({3})}}});
  const std::string whole = read_file(folder / "whole");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT([&] { read_tensor_file(put("part", whole.substr(0, size))); }, Refuses("part: ", "cut off"))
        << size;
  }
}

TEST_F(TensorFileTest, AFailedWriteLeavesTheOldFile) {
  const fs::path path = put("t", "old");
  const TensorFile large{.tensors = {{"w", Tensor::zeros({100'000})}}};
  const auto write_past_limit = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      write_tensor_file(path, large);
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(1);
    }
  };
  EXPECT_EXIT(write_past_limit(), testing::ExitedWithCode(1), "cannot write it: File too large");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder), {}), ElementsAre(path));
}

TEST_F(TensorFileTest, WritesThroughALinkAndNeverOverAFolder) {
  fs::create_symlink(put("real", "old"), folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "real"), "new");
  EXPECT_THAT([&] { write_file(folder, "new"); }, Refuses("not a regular file"));
  EXPECT_THAT([&] { check_writable(folder / "absent/t"); }, Refuses("absent/t", "No such file"));
}

}  // namespace
}  // namespace plumb
