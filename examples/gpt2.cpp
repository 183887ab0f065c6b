// GPT-2, from the model.safetensors of distilbert/distilgpt2 or of any GPT2LMHeadModel that transformers
// saved.
//
//     gpt2 MODEL generate COUNT ID...    prints the next COUNT tokens, taking the likeliest each time
//     gpt2 MODEL logits OUT ID...        writes every place's logits to the safetensors file OUT
//     gpt2 MODEL tune OUT ID...          takes a few steps of AdamW on this text, and writes the model to OUT
//
// The IDs are tokens: "Hello, my dog is" is 15496 11 616 3290 318. There is no dropout.

#include <cstdio>
#include <plumb/plumb.h>

using namespace plumb;

constexpr int64_t head_width = 64;

struct Config {
  int64_t vocabulary, positions, width, layers;
};

/// One layer's keys and values, [N, positions, width], and how many places of them are filled.
struct Cache {
  Tensor keys, values, length;
};

/// The places of `count` tokens that follow `past` others.
Tensor places(int64_t count, const Tensor& past) {
  return past.defined() ? arange(count, DType::int64) + past : arange(count, DType::int64);
}

/// A Linear whose weight is [in, out], as GPT-2's are.
class Projection : public Module {
 public:
  Projection(int64_t in, int64_t out)
      : weight_(add_parameter("weight", Tensor::zeros({in, out}))),
        bias_(add_parameter("bias", Tensor::zeros({out}))) {}

 private:
  Tensor forward(const Tensor& x, const Context& /*context*/) const override {
    return matmul(x, weight_) + bias_;
  }

  Tensor weight_, bias_;
};

/// From [N, T, width] to [N, heads, T, head_width]. It copies nothing.
Tensor by_head(const Tensor& x) {
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], -1, head_width}), 1, 2);
}

Tensor attend(const Tensor& query, Tensor keys, Tensor values, const Cache& cache) {
  if (cache.length.defined()) {
    const Tensor next = places(query.shape()[1], cache.length);
    index_copy(cache.keys, 1, next, keys);
    index_copy(cache.values, 1, next, values);
    keys = cache.keys;
    values = cache.values;
  }
  const Tensor heads = scaled_dot_product_attention(by_head(query), by_head(keys), by_head(values),
                                                    {.is_causal = true, .past = cache.length});
  return reshape(transpose(heads, 1, 2), query.shape());
}

class Block : public Module {
 public:
  explicit Block(int64_t width)
      : ln_1_(add_module("ln_1", LayerNorm(width))),
        qkv_(add_module("attn.c_attn", Projection(width, 3 * width))),
        out_(add_module("attn.c_proj", Projection(width, width))),
        ln_2_(add_module("ln_2", LayerNorm(width))),
        up_(add_module("mlp.c_fc", Projection(width, 4 * width))),
        down_(add_module("mlp.c_proj", Projection(4 * width, width))) {
    // Older files hold the causal mask.
    ignore_when_loading("attn.bias");
  }

  Tensor run(Tensor x, const Context& context, const Cache& cache) const {
    const ModuleScope named = scope();
    const Tensors qkv = split(qkv_(ln_1_(x, context), context), x.shape()[-1], -1);
    x = x + out_(attend(qkv[0], qkv[1], qkv[2], cache), context);
    return x + down_(gelu_tanh(up_(ln_2_(x, context), context)), context);
  }

 private:
  Tensor forward(const Tensor& x, const Context& context) const override { return run(x, context, {}); }

  Layer ln_1_, qkv_, out_, ln_2_, up_, down_;
};

/// From int64 ids [N, T] to logits [N, T, vocabulary].
class GPT2 : public Module {
 public:
  explicit GPT2(const Config& config)
      : tokens_(add_parameter("transformer.wte.weight", Tensor::zeros({config.vocabulary, config.width}))),
        positions_(add_parameter("transformer.wpe.weight", Tensor::zeros({config.positions, config.width}))),
        ln_f_(add_module("transformer.ln_f", LayerNorm(config.width))) {
    for (int64_t layer = 0; layer < config.layers; ++layer)
      blocks_.push_back(add_module("transformer.h." + std::to_string(layer), Block(config.width)));
  }

  /// Takes a cache for each layer.
  Tensor features(const Tensor& ids, const Context& context, const std::vector<Cache>& caches) const {
    Tensor x = embedding(ids, tokens_) + embedding(places(ids.shape()[1], caches[0].length), positions_);
    for (size_t layer = 0; layer < blocks_.size(); ++layer) x = blocks_[layer].run(x, context, caches[layer]);
    return ln_f_(x, context);
  }
  /// The head is tied to the embedding.
  Tensor logits(const Tensor& x) const { return linear(x, tokens_); }

 private:
  Tensor forward(const Tensor& ids, const Context& context) const override {
    return logits(features(ids, context, std::vector<Cache>(blocks_.size())));
  }

  Tensor tokens_, positions_;
  LayerNorm ln_f_;
  std::vector<Block> blocks_;
};

void generate(const GPT2& model, const Config& config, Tensor ids, int64_t count) {
  if (ids.shape()[1] + count > config.positions)
    throw InputError("the model has room for " + std::to_string(config.positions) + " tokens");
  const Shape shape{1, config.positions, config.width};
  const Tensor length = Tensor::zeros({1}, DType::int64);
  std::vector<Cache> caches(config.layers);
  for (Cache& cache : caches) cache = {Tensor::zeros(shape), Tensor::zeros(shape), length};

  // The length is a tensor, so one plan serves every token after the prompt.
  auto next_token = compile(cpu_device(), [&](const Tensor& latest) {
    const Tensor last = select(model.features(latest, {Mode::eval}, caches), 1, -1);
    assign(length, length + latest.shape()[1]);
    return argmax(model.logits(last), -1, /*keep_axis=*/true);
  });
  for (int64_t token = 0; token < count; ++token) {
    ids = next_token(ids);
    std::printf("%.0f\n", ids.item());
    std::fflush(stdout);
  }
}

void tune(const GPT2& model, const Tensor& text) {
  const AdamW optimizer(model.parameters(), {.lr = 5e-5});
  auto step = compile(cpu_device(), [&](const Tensor& ids) {
    const int64_t count = ids.shape()[1];
    const Tensor logits = model(slice(ids, 1, 0, count - 1), Mode::train);
    Tensor loss = cross_entropy(transpose(logits, 1, 2), slice(ids, 1, 1, count));
    optimizer.minimize(loss);
    return loss;
  });
  for (int round = 0; round < 5; ++round) std::printf("loss %.6f\n", step(text).item());
}

GPT2 load(const char* path, Config& config) {
  const TensorMap weights = read_tensor_file(path).tensors;
  if (!weights.contains("transformer.wte.weight")) throw InputError("the file has no transformer.wte.weight");
  const Shape tokens = weights.at("transformer.wte.weight").shape();
  config = {tokens[0], weights.at("transformer.wpe.weight").shape()[0], tokens[1], 1};
  while (weights.contains("transformer.h." + std::to_string(config.layers) + ".ln_1.weight")) ++config.layers;
  GPT2 model(config);
  model.load_state_dict(weights);
  return model;
}

int main(int count, char** arguments) try {
  const std::string command = count > 4 ? arguments[2] : "";
  if (command != "generate" && command != "logits" && command != "tune")
    throw InputError(
        "usage: gpt2 MODEL.safetensors generate COUNT | logits OUT | tune OUT, and then token ids");
  std::vector<int64_t> tokens;
  for (int i = 4; i < count; ++i) tokens.push_back(std::stoll(arguments[i]));
  const Tensor ids = Tensor::from({1, count - 4}, tokens);
  Config config{};
  const GPT2 model = load(arguments[1], config);

  if (command == "generate") {
    generate(model, config, ids, std::stoll(arguments[3]));
  } else if (command == "logits") {
    auto predict = compile(cpu_device(), [&](const Tensor& x) { return model(x, Mode::eval); });
    write_tensor_file(arguments[3], {.tensors = {{"logits", predict(ids)}}});
  } else {
    tune(model, ids);
    write_tensor_file(arguments[3], {.tensors = model.state_dict()});
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
