#include "imagenet.h"

#include <fmt/format.h>

#include "layer_lists.h"

namespace plumb {
namespace words {
namespace {

constexpr int64_t classes = 1000;

Layers overlapping_pool(int64_t padding = 0) {
  return {spec::MaxPool2d{{.kernel = 3, .stride = 2, .padding = padding}}};
}

/// AlexNet and VGG number their layers within `features` and `classifier`.
Layers numbered(std::string_view group, Layers layers) {
  for (size_t index = 0; index < layers.size(); ++index)
    layers[index].name = fmt::format("{}.{}", group, index);
  return layers;
}

Layers same_conv(int64_t channels, int64_t kernel = 3) {
  return Layers{spec::Conv2d{channels, {.kernel = kernel, .padding = kernel / 2}}} + relu();
}

Layers alexnet() {
  const Layers first = Layers{spec::Conv2d{64, {.kernel = 11, .stride = 4, .padding = 2}}} + relu();
  return numbered("features", first + overlapping_pool() + same_conv(192, 5) + overlapping_pool() +
                                  same_conv(384) + same_conv(256) * 2 + overlapping_pool()) +
         flatten() + numbered("classifier", (drop(0.5) + dense(4096)) * 2 + linear(classes));
}

Layers vgg16() {
  return numbered("features", same_conv(64) * 2 + pool() + same_conv(128) * 2 + pool() + same_conv(256) * 3 +
                                  pool() + (same_conv(512) * 3 + pool()) * 2) +
         flatten() + numbered("classifier", (dense(4096) + drop(0.5)) * 2 + linear(classes));
}

Layers normed(std::string conv_name, std::string norm_name, int64_t channels, int64_t kernel,
              int64_t stride = 1) {
  const Conv2dOptions options{.kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false};
  return {{spec::Conv2d{channels, options}, std::move(conv_name)}, {spec::BatchNorm{}, std::move(norm_name)}};
}

/// The stride of a bottleneck is in its 3x3 convolution.
Layers residual_body(const std::string& block, int64_t width, int64_t stride, bool bottleneck) {
  const auto part = [&](int number, int64_t channels, int64_t kernel, int64_t part_stride) {
    return normed(fmt::format("{}.conv{}", block, number), fmt::format("{}.bn{}", block, number), channels,
                  kernel, part_stride);
  };
  if (!bottleneck) return part(1, width, 3, stride) + relu() + part(2, width, 3, 1);
  return part(1, width, 1, 1) + relu() + part(2, width, 3, stride) + relu() + part(3, 4 * width, 1, 1);
}

Layers resnet(const std::array<int, 4>& blocks, bool bottleneck) {
  Layers layers = normed("conv1", "bn1", 64, 7, 2) + relu() + overlapping_pool(1);
  for (int stage = 0; stage < 4; ++stage) {
    const int64_t width = int64_t{64} << stage;
    for (int index = 0; index < blocks[stage]; ++index) {
      const std::string block = fmt::format("layer{}.{}", stage + 1, index);
      const int64_t stride = stage > 0 && index == 0 ? 2 : 1;
      Layers shortcut;
      if (index == 0 && (stage > 0 || bottleneck))
        shortcut =
            normed(block + ".downsample.0", block + ".downsample.1", width * (bottleneck ? 4 : 1), 1, stride);
      layers = std::move(layers) +
               Layers{spec::Residual{residual_body(block, width, stride, bottleneck), shortcut}} + relu();
    }
  }
  return layers + global_pool() + linear(classes, "fc");
}

/// Makes the parts of one of Inception's blocks, whose names start with `prefix`.
struct Mixed {
  /// Without padding.
  Layers valid(std::string_view name, int64_t channels, Size2 kernel, int64_t stride = 1,
               Size2 padding = 0) const {
    const Conv2dOptions options{.kernel = kernel, .stride = stride, .padding = padding, .bias = false};
    return {{spec::Conv2d{channels, options}, fmt::format("{}{}.conv", prefix, name)},
            {spec::BatchNorm{{.eps = 1e-3}}, fmt::format("{}{}.bn", prefix, name)},
            spec::ReLU{}};
  }
  Layers same(std::string_view name, int64_t channels, Size2 kernel = 1) const {
    return valid(name, channels, kernel, 1, {kernel.h / 2, kernel.w / 2});
  }
  Layers pooled(int64_t channels) const {
    return Layers{spec::AvgPool2d{{.kernel = 3, .stride = 1, .padding = 1}}} + same("_pool", channels);
  }
  static Layers joined(std::vector<Layers> branches) { return {spec::Concat{std::move(branches)}}; }

  Layers at_35(int64_t pool_channels) const {
    return joined({same("1x1", 64), same("5x5_1", 48) + same("5x5_2", 64, 5),
                   same("3x3dbl_1", 64) + same("3x3dbl_2", 96, 3) + same("3x3dbl_3", 96, 3),
                   pooled(pool_channels)});
  }
  Layers down_to_17() const {
    return joined({valid("3x3", 384, 3, 2),
                   same("3x3dbl_1", 64) + same("3x3dbl_2", 96, 3) + valid("3x3dbl_3", 96, 3, 2),
                   overlapping_pool()});
  }
  Layers at_17(int64_t width) const {
    return joined(
        {same("1x1", 192), same("7x7_1", width) + same("7x7_2", width, {1, 7}) + same("7x7_3", 192, {7, 1}),
         same("7x7dbl_1", width) + same("7x7dbl_2", width, {7, 1}) + same("7x7dbl_3", width, {1, 7}) +
             same("7x7dbl_4", width, {7, 1}) + same("7x7dbl_5", 192, {1, 7}),
         pooled(192)});
  }
  Layers down_to_8() const {
    return joined({same("3x3_1", 192) + valid("3x3_2", 320, 3, 2),
                   same("7x7x3_1", 192) + same("7x7x3_2", 192, {1, 7}) + same("7x7x3_3", 192, {7, 1}) +
                       valid("7x7x3_4", 192, 3, 2),
                   overlapping_pool()});
  }
  Layers at_8() const {
    const auto both_ways = [&](const std::string& name) {
      return joined({same(name + "a", 384, {1, 3}), same(name + "b", 384, {3, 1})});
    };
    return joined({same("1x1", 320), same("3x3_1", 384) + both_ways("3x3_2"),
                   same("3x3dbl_1", 448) + same("3x3dbl_2", 384, 3) + both_ways("3x3dbl_3"), pooled(192)});
  }

  std::string prefix;
};

Layers inception_v3() {
  const Mixed stem{"Conv2d_"};
  const auto mixed = [](std::string_view name) { return Mixed{fmt::format("Mixed_{}.branch", name)}; };
  return stem.valid("1a_3x3", 32, 3, 2) + stem.valid("2a_3x3", 32, 3) + stem.same("2b_3x3", 64, 3) +
         overlapping_pool() + stem.same("3b_1x1", 80) + stem.valid("4a_3x3", 192, 3) + overlapping_pool() +
         mixed("5b").at_35(32) + mixed("5c").at_35(64) + mixed("5d").at_35(64) + mixed("6a").down_to_17() +
         mixed("6b").at_17(128) + mixed("6c").at_17(160) + mixed("6d").at_17(160) + mixed("6e").at_17(192) +
         mixed("7a").down_to_8() + mixed("7b").at_8() + mixed("7c").at_8() + global_pool() + drop(0.5) +
         linear(classes, "fc");
}

/// The shorter side becomes 256 pixels for torchvision's weights, and 342 for its Inception's.
constexpr Resizing as_torchvision{.crop = 0.875}, as_torchvisions_inception{.crop = 0.874};
/// For timm's a1_in1k weights, which unlike torchvision's are published as safetensors files.
constexpr Resizing as_timm{.filter = Resizing::Filter::bicubic, .crop = 0.95};

CatalogueEntry entry(std::string name, std::string_view description, Layers layers, const Resizing& resize,
                     Init init = Init::pytorch) {
  return {"ImageNet",
          description,
          {.name = std::move(name),
           .input = {3, 224, 224},
           .layers = std::move(layers),
           .optimizer = SgdOptions{.lr = 0.01, .momentum = 0.9, .weight_decay = 1e-4},
           .batch = 32,
           .init = init,
           .normalize = {.mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}},
           .images = {.resize = resize}}};
}

}  // namespace
}  // namespace words

std::vector<CatalogueEntry> imagenet_models() {
  using namespace words;
  CatalogueEntry inception = entry("inception-v3", "Inception-v3 without its auxiliary head", inception_v3(),
                                   as_torchvisions_inception);
  inception.workload.input = {3, 299, 299};
  // What torchvision's usual normalisation and its transform_input come to together.
  inception.workload.normalize = {.mean = {0.5}, .std = {0.5}};
  inception.workload.ignored_weights = {"AuxLogits"};
  return {entry("alexnet", "AlexNet", alexnet(), as_torchvision, Init::he_normal),
          // From He's start its logits are large, and it diverges at this rate.
          entry("vgg16-imagenet", "VGG-16", vgg16(), as_torchvision, Init::glorot_uniform),
          entry("resnet18-imagenet", "ResNet-18", resnet({2, 2, 2, 2}, /*bottleneck=*/false), as_timm),
          entry("resnet50", "ResNet-50", resnet({3, 4, 6, 3}, /*bottleneck=*/true), as_timm), inception};
}

}  // namespace plumb
