// An LSTM that reads a review and says whether it is favourable.
//
//     sentiment_lstm            learns from made-up reviews, in which "not" turns the verdict round
//     sentiment_lstm aclImdb    learns from the Large Movie Review Dataset in that folder

#include <array>
#include <cstdio>
#include <plumb/plumb.h>

using namespace plumb;

constexpr int64_t vocabulary_size = 20'000;

/// Token ids, padded on the right to `width`. The lengths keep the padding from reaching the LSTM.
Batch encode(const std::vector<std::string>& texts, const Vocabulary& vocabulary, int64_t width) {
  const int64_t rows = std::ssize(texts);
  std::vector<int64_t> ids(rows * width, Vocabulary::padding_id), lengths;
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<std::string> words = tokenize(texts[row]);
    lengths.push_back(std::min(std::ssize(words), width));
    for (int64_t i = 0; i < lengths[row]; ++i) ids[row * width + i] = vocabulary.id(words[i]);
  }
  return {.input = Tensor::from({rows, width}, ids), .lengths = Tensor::from({rows}, lengths)};
}

std::shared_ptr<const Dataset> made_up_reviews(int64_t count, const Vocabulary& vocabulary) {
  const auto any_of = [](const auto& words) {
    return std::string(words[default_random().below(words.size())]);
  };
  const std::array subjects{"the film was ", "the plot was ", "i thought the acting was "};
  const std::array praise{"good", "wonderful", "moving"}, blame{"bad", "dull", "dreadful"};
  std::vector<std::string> texts;
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < count; ++i) {
    const bool praised = i % 2 == 0;
    const bool negated = i % 4 >= 2;
    texts.push_back(any_of(subjects) + (negated ? "not " : "") + any_of(praised ? praise : blame));
    labels.push_back(praised != negated ? 1 : 0);
  }
  const Batch all = encode(texts, vocabulary, 8);
  return tensor_dataset(all.input, Tensor::from({count}, labels), all.lengths);
}

Data made_up_data() {
  const Vocabulary vocabulary(
      tokenize("the film plot i thought acting was not good wonderful moving bad dull dreadful"));
  return {.train = made_up_reviews(2000, vocabulary),
          .test = made_up_reviews(200, vocabulary),
          .encoding = {.vocabulary = vocabulary}};
}

int main(int count, char** arguments) {
  const SampleFormat format{.input = {200}, .vocabulary = vocabulary_size, .classes = 2};
  const Data data = count > 1 ? load_data(arguments[1], {.format = format}) : made_up_data();

  const Sequential model(Embedding(vocabulary_size, 32), LSTM(32, 64), Dropout(0.2), Linear(64, 2));
  const auto device = cpu_device();
  TrainingStep training(device, model, cross_entropy,
                        Adam(model.parameters(), {.lr = 5e-3}, {.clip_norm = 1}));
  const auto report = [](const Progress& now) {
    if (now.epoch_ended) std::printf("epoch %d: loss %.4f\n", static_cast<int>(now.epoch), now.loss);
  };
  fit(training, *training_batches(data.train, 64, /*seed=*/1), {.epochs = 3, .on_progress = report});

  EvaluationStep scoring(device, model, cross_entropy);
  const double accuracy = *evaluate(scoring, *evaluation_batches(data.test, 200)).accuracy;
  std::printf("test accuracy: %.3f\n", accuracy);

  const Predictor predict(model);
  for (const char* text : {"The film was wonderful!", "The film was not wonderful."}) {
    const Batch review = encode({text}, *data.encoding.vocabulary, 8);
    const Tensor chances = softmax(predict(review.input, review.lengths), -1);
    std::printf("%3.0f%% favourable: %s\n", 100 * chances.to_vector()[1], text);
  }
  return accuracy > 0.8 ? 0 : 1;
}
