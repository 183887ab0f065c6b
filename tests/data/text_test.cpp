#include "data/csv_files.h"

namespace plumb {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Tokenize, GivesLowerCaseWords) {
  EXPECT_THAT(tokenize("A GREAT film,10/10!<br /><BR>It's 'fine'..."),
              ElementsAre("a", "great", "film", "10", "10", "it's", "fine"));
  EXPECT_THAT(tokenize("CAFÉ—“Ёлка” don’t\u00a0naïve…"), ElementsAre("café", "ёлка", "don't", "naïve"));
  EXPECT_THAT(tokenize(""), IsEmpty());
  EXPECT_THAT(tokenize("' '"), IsEmpty());
}

TEST(Tokenize, IgnoresAByteOrderMarkAndLineEndings) {
  EXPECT_THAT(tokenize("\ufeffone\r\ntwo\r\n"), ElementsAre("one", "two"));
}

TEST(Tokenize, JoinsAnAccentToItsLetter) {
  EXPECT_EQ(tokenize("CAFE\u0301 u\u0308ber z\u030Ca\u0328sis и\u0306 η\u0301 е\u0308ж"),
            tokenize("café über žąsis й ή ёж"));
  EXPECT_THAT(tokenize("x\u0301y"), ElementsAre("x\u0301y"));
}

TEST(Tokenize, KeepsWordsWithMarksWhole) {
  EXPECT_THAT(tokenize("नमस्ते, வணக்கம். ไม่ ไม้ مَرْحَبًا שָׁלוֹם"),
              ElementsAre("नमस्ते", "வணக்கம்", "ไม่", "ไม้", "مَرْحَبًا", "שָׁלוֹם"));
  EXPECT_EQ(tokenize("Vie\u0323\u0302t \u1112\u1161\u11AB \u304B\u3099"), tokenize("Việt 한 が"));
  EXPECT_THAT(tokenize("hy\u00ADphen می\u200Cرود a\u200Bb \u2764\uFE0F"),
              ElementsAre("hyphen", "میرود", "a", "b"));
}

TEST(Tokenize, RefusesOtherEncodings) {
  EXPECT_THAT([] { tokenize("caf\xe9 noir"); }, Refuses("not UTF-8 at byte 3"));
  EXPECT_THAT([] { tokenize("caf\xc3"); }, Refuses("not UTF-8"));
  EXPECT_THAT([] { tokenize(std::string("h\0i\0", 4)); }, Refuses("not UTF-8 at byte 1"));
}

TEST(Vocabulary, RanksByCountThenByBytes) {
  const Vocabulary vocabulary =
      Vocabulary::most_frequent({{"d", 2}, {"c", 2}, {"z", 9}, {"b", 2}, {"a", 1}}, 5);
  EXPECT_EQ(vocabulary.text(), "z b c");
  EXPECT_EQ(vocabulary.size(), 5);
  EXPECT_EQ(vocabulary.id("z"), 2);
  EXPECT_EQ(vocabulary.id("d"), Vocabulary::unknown_id);
  EXPECT_EQ(Vocabulary::from_text(vocabulary.text()).id("c"), 4);
  EXPECT_THAT([] { Vocabulary::from_text("a b a"); }, Refuses("'a' twice"));
}

class ImdbTest : public DataTest {
 protected:
  ImdbTest() {
    options.format = {.input = {3}, .vocabulary = 5, .classes = 2};
    put("aclImdb/train/pos/1_9.txt", "good good film");
    put("aclImdb/train/neg/2_1.txt", "bad");
    put("aclImdb/train/neg/10_1.txt", "Good? No: a bad film");
    put("aclImdb/test/neg/1_1.txt", "");
    put("aclImdb/test/pos/1_9.txt", "new new new new new good");
  }

  void expect_the_samples() const {
    const Data data = load();
    EXPECT_EQ(data.encoding.vocabulary->text(), "good bad film");
    const Batch train = all_of(data.train);
    EXPECT_THAT(train.input.to_vector<int64_t>(), ElementsAre(1, 3, 4, 3, 0, 0, 2, 2, 4));
    EXPECT_THAT(train.lengths.to_vector<int64_t>(), ElementsAre(3, 1, 3));
    EXPECT_THAT(train.target.to_vector<int64_t>(), ElementsAre(0, 0, 1));
    const Batch test = all_of(data.test);
    EXPECT_THAT(test.input.to_vector<int64_t>(), ElementsAre(0, 0, 0, 1, 1, 2));
    EXPECT_THAT(test.lengths.to_vector<int64_t>(), ElementsAre(0, 3));
  }
};

TEST_F(ImdbTest, KeepsTheLastTokensAndPadsOnTheRight) { expect_the_samples(); }

TEST_F(ImdbTest, IgnoresWhatIsNotAReview) {
  for (const char* stray :
       {"pos/.DS_Store", "pos/._1_9.txt", "neg/Thumbs.db", "unsup/0_0.txt", "urls_pos.txt"}) {
    put(std::string("aclImdb/train/") + stray, "stray stray stray stray \xff");
  }
  expect_the_samples();
}

TEST_F(ImdbTest, ClearsTheLastBatchsTokens) {
  const std::unique_ptr<Batches> batches = evaluation_batches(load().train, 1);
  batches->get(0, 0);
  EXPECT_THAT(batches->get(0, 1).input.to_vector<int64_t>(), ElementsAre(3, 0, 0));
}

TEST_F(ImdbTest, UsesAGivenVocabularyWithoutTheTrainingPart) {
  std::filesystem::remove_all(folder / "aclImdb/train");
  options.test_only = true;
  EXPECT_THAT(loading(), Refuses("no saved vocabulary"));
  options.encoding = Encoding{.vocabulary = Vocabulary({"new"})};
  EXPECT_THAT(all_of(load().test).input.to_vector<int64_t>(), ElementsAre(0, 0, 0, 2, 2, 1));
  options.encoding = Encoding{.vocabulary = Vocabulary::from_text("a b c d")};
  EXPECT_THAT(loading(), Refuses("6 ids", "has 5"));
}

TEST_F(ImdbTest, NamesTheFileOrFolderThatIsWrong) {
  const std::filesystem::path review = put("aclImdb/test/pos/1_9.txt", "café caf\xe9!");
  EXPECT_THAT(loading(), Refuses("test/pos/1_9.txt", "UTF-8"));
  std::filesystem::remove(review);
  EXPECT_THAT(load(), Notes("skipped", "test/pos"));
  put("aclImdb/test/mixed/1.txt", "so so");
  EXPECT_THAT(loading(), Refuses("test/mixed", R"("neg", "pos")"));
}

TEST_F(ImdbTest, RefusesAWorkloadThatDoesNotFit) {
  options.augmentation.flip = true;
  EXPECT_THAT(loading(), Refuses("augment"));
  options.format.vocabulary = 2;
  EXPECT_THAT(loading(), Refuses("no id for a word"));
  options.format.vocabulary = 0;
  options.word_vectors = "vectors.txt";
  EXPECT_THAT(loading(), Refuses("texts", "embedding"));
}

class TextFolderTest : public CsvTest {
 protected:
  TextFolderTest() {
    options.format = {.input = {2}, .vocabulary = 9, .classes = 2};
    for (const std::string name : {"bus", "car", "train"}) {
      for (int number = 0; number < 5; ++number)
        put(fmt::format("trips/{}/{}.txt", name, number), "café " + name);
    }
  }

  Data load_folder(const char* name) const { return load_data(folder / name, options); }
};

TEST_F(TextFolderTest, HasAClassForEachFolderHoweverItsFilesWereSaved) {
  const Data clean = load_folder("trips");
  EXPECT_THAT(clean.encoding.classes, ElementsAre("bus", "car", "train"));
  EXPECT_THAT(all_of(clean.test).target.to_vector<int64_t>(), ElementsAre(0, 1, 2));
  put("trips/bus/0.txt", "caf\xE9 bus\r\n");
  put("trips/car/0.txt", utf16_bytes(u"\uFEFFCafé\r\ncar"));
  put("trips/notes.txt", "no class");
  const Data saved = load_folder("trips");
  EXPECT_EQ(saved.fingerprint, clean.fingerprint);
  EXPECT_THAT(saved, Notes("bus/0.txt", "Windows-1252"));
  EXPECT_THAT(saved, Notes("skipped", "notes.txt"));
}

TEST_F(TextFolderTest, NewFilesNeedNoClasses) {
  use_weights_of(load_folder("trips"));
  put("new/b.TXT", "car");
  put("new/a.txt", "café tram");
  const Data data = load_folder("new");
  EXPECT_THAT(data.test_names, ElementsAre("a.txt", "b.TXT"));
  EXPECT_THAT(all_of(data.test).input.to_vector<int64_t>(), ElementsAre(2, 1, 4, 0));
  EXPECT_FALSE(all_of(data.test).target.defined());
  EXPECT_THAT(load_folder("new/a.txt").test_names, ElementsAre("a.txt"));
}

class TextTableTest : public CsvTest {
 protected:
  TextTableTest() {
    options.format = {.input = {3}, .vocabulary = 6, .classes = 9};
    for (int row = 0; row < 5; ++row)
      rows += fmt::format("\"Très, très bon{}\",joy\n\"a \"\"dull\"\"\nfilm\",woe\n", std::string(row, '!'));
  }

  std::string rows;
};

TEST_F(TextTableTest, IsTheSameHoweverItWasSaved) {
  const Data clean = read("text,label\n" + rows);
  EXPECT_EQ(clean.encoding.vocabulary->text(), "très a bon dull");
  EXPECT_THAT(clean.encoding.classes, ElementsAre("joy", "woe"));
  EXPECT_EQ(clean.format.classes, 2);
  EXPECT_EQ(clean.train->size(), 8);
  for (const std::string& saved :
       {rows, "\uFEFF" + replaced("text,label\n" + rows, "\n", "\r\n"),
        "Avis de 2024\n\nAvis,Humeur\n" + rows,
        "Text;Label\n" + replaced(replaced(rows, "\",", "\";"), "\"Très, très bon\"", "Très, très bon"),
        "text,label\n" + replaced(rows, "è", "\xE8"), "text,label\n" + replaced(rows, "è", "e\u0300"),
        "text,label\n" + replaced(rows, "joy\n", "joy\n,\n")}) {
    EXPECT_EQ(read(saved).fingerprint, clean.fingerprint) << saved;
  }
}

TEST_F(TextTableTest, NewTextsTakeTheSavedWordsAndClasses) {
  use_weights_of(read("avis,humeur\n" + rows));
  const Batch scored = all_of(read("humeur,avis\nwoe,bon neuf\n").test);
  EXPECT_THAT(scored.input.to_vector<int64_t>(), ElementsAre(4, 1, 0));
  EXPECT_THAT(scored.target.to_vector<int64_t>(), ElementsAre(1));
  const Data unlabelled = read("avis\nbon, très bon\ndull, dull\n");
  EXPECT_THAT(all_of(unlabelled.test).input.to_vector<int64_t>(), ElementsAre(4, 2, 4, 5, 5, 0));
  EXPECT_THAT(unlabelled.test_names, ElementsAre("line 2", "line 3"));
  EXPECT_THAT(reading("avis,humeur\nbon,glee\n"), Refuses("line 2", "\"joy\", \"woe\""));
}

TEST_F(TextTableTest, QuotesNeedNotCloseBetweenTabs) {
  use_weights_of(read("text,label\n" + rows));
  EXPECT_THAT(all_of(read("text\tlabel\n\"bon\tjoy\n\"a\" dull\twoe\n").test).input.to_vector<int64_t>(),
              ElementsAre(4, 0, 0, 3, 5, 0));
}

TEST_F(TextTableTest, AQuoteAndAnInchMarkSwallowNoRows) {
  use_weights_of(read("text,label\n" + rows));
  const auto file = [](int inches) {
    std::string text = "text\tlabel\n";
    for (int row = 0; row < 40; ++row)
      text += row == 5 ? "\"hello there\tjoy\n" : row == inches ? "15\"\twoe\n" : "a dull film\twoe\n";
    return text;
  };
  EXPECT_EQ(read(file(30)).test->size(), 40);
  const std::vector<std::string> doubtful{file(6), replaced(file(30), "\t", ",")};
  for (const std::string& text : doubtful) EXPECT_THAT(reading(text), Refuses("line 7", "--quotes text"));
  EXPECT_EQ(read("text,label\n\"one, two\nthree, four\nfive\",joy\n").test->size(), 1);
  options.table.quotes = QuoteMarks::text;
  for (const std::string& text : doubtful) EXPECT_EQ(read(text).test->size(), 40);
  options.table.quotes = QuoteMarks::enclose;
  EXPECT_EQ(read(file(30)).test->size(), 15);
}

TEST_F(TextTableTest, NeverTakesAFirstTextForAHeader) {
  use_weights_of(read("text,label\n" + rows));
  EXPECT_THAT(reading("très bon\ndull film\n"), Refuses("\"très bon\"", "--header 0"));
  options.table.header = 0;
  EXPECT_EQ(read("très bon\ndull film\n").test->size(), 2);
}

}  // namespace
}  // namespace plumb
