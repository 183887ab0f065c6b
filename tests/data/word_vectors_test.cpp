#include "../../data/src/text/word_vectors.h"

#include "data/csv_files.h"

namespace plumb {
namespace {

using testing::ElementsAre;

class WordVectorsTest : public CsvTest {
 protected:
  WordVectorsTest() {
    options.format = {.input = {4, 50}, .classes = 2};
    options.test_only = true;
    use(clean);
  }

  void use(std::string_view vectors) { options.word_vectors = put("my vectors.txt", vectors); }
  std::vector<float> vectors_of(const std::string& text) const {
    return all_of(read("text\n" + text).test).input.to_vector();
  }

  const std::string clean = "good 1 2\n. . . 0.1 0.2\nBad 9 9\nbad -3 4e0\nis 5 6\nn't 7 8\nParis 0.5 0.5\n";
};

TEST_F(WordVectorsTest, StandInForTheWords) {
  EXPECT_THAT(vectors_of("Good, unheard-of BAD!"), ElementsAre(1, 2, 0, 0, 0, 0, -3, 4));
  EXPECT_THAT(vectors_of("Paris isn’t"), ElementsAre(0.5, 0.5, 5, 6, 7, 8, 0, 0));
  const Data data = read("text\nis good");
  EXPECT_EQ(data.format.input, (Shape{4, 2}));
  EXPECT_EQ(all_of(data.test).lengths.item(), 2);
}

TEST_F(WordVectorsTest, AWordMayHoldSpaces) {
  use(". . . 0.1 0.2\ngood 1 2\ngood film 3 4\nroute 66 5 6\n");
  EXPECT_THAT(vectors_of("route good"), ElementsAre(0, 0, 1, 2, 0, 0, 0, 0));
  std::vector<std::string> notices;
  const WordVectors vectors(options.word_vectors, {". . .", "."}, notices);
  EXPECT_THAT(vectors.find(". . ."), ElementsAre(0.1F, 0.2F));
  EXPECT_THAT(vectors.find("."), testing::IsEmpty());
}

TEST_F(WordVectorsTest, AreTheSameHoweverTheyWereSaved) {
  use_weights_of(read("text\ngood"));
  for (const std::string& saved :
       {"7 2\n" + replaced(clean, "\n", " \n"), "\uFEFF" + replaced(clean, "\n", "\r\n\r\n"),
        utf16_file(clean), replaced(clean, "good 1 2", "good\t1.0\t2.0")}) {
    use(saved);
    EXPECT_THAT(vectors_of("good bad"), ElementsAre(1, 2, -3, 4, 0, 0, 0, 0));
  }
}

TEST_F(WordVectorsTest, MustBeThoseOfTheWeights) {
  use_weights_of(read("text\ngood"));
  use(replaced(clean, "0.1 0.2", "0.1 0.3"));
  EXPECT_THAT(reading("text\ngood"), Refuses("not the vectors that the weights were trained on"));
  options.word_vectors.clear();
  EXPECT_THAT(reading("text\ngood"), Refuses("--word-vectors \"my vectors.txt\""));
}

TEST_F(WordVectorsTest, NameTheLineThatIsWrong) {
  for (const auto& [line, fault] : {std::pair("film 1", "has 1 value"),
                                    {"film 1 nan", "finite"},
                                    {"film 1,5 2", "\"1,5\""},
                                    {"film 0.1 0.2 0.3", "more values"}}) {
    use(clean + line);
    EXPECT_THAT(reading("text\ngood"), Refuses("my vectors.txt", "line 8", fault));
  }
  use("7 3\n" + clean);
  EXPECT_THAT(reading("text\ngood"), Refuses("3 values", "have 2"));
  use("a list\nof words\n");
  EXPECT_THAT(reading("text\ngood"), Refuses("expected word vectors"));
  use("9 2\n" + clean);
  EXPECT_THAT(read("text\ngood"), Notes("says 9 words", "has 7"));
  EXPECT_THAT(reading("text\nbon"), Refuses("none of the words"));
}

TEST_F(WordVectorsTest, StartAnEmbedding) {
  options.format = {.input = {4}, .vocabulary = 6, .classes = 2};
  options.test_only = false;
  const Data data =
      read("text,label\ngood good film,a\ngood good film,a\ngood good film,b\ngood good film,b\n");
  ASSERT_EQ(data.embedding.shape(), (Shape{6, 2}));
  EXPECT_EQ(data.encoding.vocabulary->text(), "good film");
  const auto drawn = testing::Ne(0);
  EXPECT_THAT(data.embedding.to_vector(),
              ElementsAre(0, 0, drawn, drawn, 1, 2, drawn, drawn, drawn, drawn, drawn, drawn));
}

}  // namespace
}  // namespace plumb
