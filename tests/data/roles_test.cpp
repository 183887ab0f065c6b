#include "data/csv_files.h"

namespace plumb {
namespace {

using testing::ElementsAre;

/// What each column and row of a table is taken for.
class RolesTest : public CsvTest {
 protected:
  RolesTest() { options.format = {.input = {1}, .target = {1}}; }

  /// Twenty rows of `row`, in which {n} counts from 1, {a} and {b} wander, and {half} is 0 and then 1.
  static std::string table(const std::string& header, const std::string& row) {
    std::string text = header + "\n";
    for (int n = 1; n <= 20; ++n) {
      text += fmt::format(fmt::runtime(row + "\n"), fmt::arg("n", n), fmt::arg("a", n * 7 % 10),
                          fmt::arg("b", 10 + n * 3 % 5), fmt::arg("half", n > 10 ? 1 : 0),
                          fmt::arg("third", n % 3));
    }
    return text;
  }

  static std::vector<std::string> features(const Data& data) {
    std::vector<std::string> names;
    names.reserve(data.encoding.columns.size());
    for (const ColumnEncoding& column : data.encoding.columns) names.push_back(column.name);
    return names;
  }

  int64_t samples(const std::string& contents) const {
    const Data data = read(contents);
    return (data.train ? data.train->size() : 0) + data.test->size();
  }

  const std::string homes = table("a,b,price,rent", "{a},{b},{a}00,{b}");
};

TEST_F(RolesTest, SavedWeightsMayLearnAnotherTarget) {
  options.table = {.target = "price", .ignore = {"rent"}};
  options.encoding = read(homes).encoding;
  options.table = {.target = "rent", .ignore = {"price"}};
  use_weights_of(read(homes));
  const Data scored = read(homes);
  EXPECT_THAT(scored, Says("target: column \"rent\""));
  EXPECT_THAT(scored, Says("left out: \"price\""));
  EXPECT_NEAR(scored.encoding.target->scaling.mean, 12, 1);
  EXPECT_NEAR(scored.encoding.target->scaling.undo(all_of(scored.test).target.data()[0]), 13, 1e-5);
}

TEST_F(RolesTest, AnOptionThatSavedWeightsRuleOutIsRefused) {
  options.table.target = "price";
  options.encoding = read(homes).encoding;
  for (const bool test_only : {false, true}) {
    options.test_only = test_only;
    options.table = {.target = "rent", .ignore = {"price"}};
    EXPECT_THAT(reading(homes), Refuses("\"rent\" as a feature", "--target"));
    options.table = {.ignore = {"a"}};
    EXPECT_THAT(reading(homes), Refuses("--ignore \"a\"", "saved weights"));
    options.table = {.categories = {"a"}};
    EXPECT_THAT(reading(homes), Refuses("--categories \"a\"", "saved weights"));
    options.table = {.unscaled = {"price"}};
    EXPECT_THAT(reading(homes), Refuses("--unscaled \"price\"", "saved weights"));
  }
  options.table = {.ignore = {"price"}};
  EXPECT_FALSE(all_of(read(homes).test).target.defined());
}

TEST_F(RolesTest, ANameThatMayBeAFeaturesIsNotTheTarget) {
  const std::string row = "{a},{b},{third},{a},{b}";
  for (const char* header : {"carat,x,y,z,price", "price,a,b,x,y", "a,b,y,c,d",
                             "survived,class,age,fare,port", "open,high,sentiment,low,close"})
    EXPECT_THAT(reading(table(header, row)), Refuses("ambiguous", "--target")) << header;
  for (const char* header : {"x1,x2,x3,x4,y", "y,a,b,c,d"})
    EXPECT_EQ(read(table(header, row)).encoding.target->name, "y");
  EXPECT_THAT(features(read(table("x,y", "{n},{n}0"))), ElementsAre("x"));
}

TEST_F(RolesTest, AnIdIsNoFeatureUnasked) {
  options.format = {.input = {1}, .classes = 2};
  for (const std::string name : {"PassengerId", "user_id", "userID", "ID number", "uuid"})
    EXPECT_THAT(features(read(table(name + ",age,label", "{n}7,{a},{half}"))), ElementsAre("age")) << name;
  EXPECT_THAT(features(read(table("PAID,grid,label", "{b},{a},{half}"))), ElementsAre("PAID", "grid"));
  const std::string counted = table("Nr,age,label", "{n},{a},{half}");
  EXPECT_THAT(read(counted), Says("left out: \"Nr\"", "--numbers"));
  EXPECT_THAT(reading(table("Nr,age,label", "{n}7,{a},{half}")),
              Refuses("--ignore \"Nr\" or --numbers \"Nr\""));
  EXPECT_THAT(features(read(table("Nr,age,label", "{n}7,{a},{third}"))), ElementsAre("Nr", "age"));
  options.table.numbers = {"Nr"};
  EXPECT_THAT(features(read(counted)), ElementsAre("Nr", "age"));
}

TEST_F(RolesTest, AColumnThatMayNumberTheRowsIsKeptUnlessItGivesTheTargetAway) {
  EXPECT_THAT(features(read(table("dose,heat,target", "{n},{a},{b}"))), ElementsAre("dose", "heat"));
  EXPECT_THAT(reading(table("dose,heat,target", "{n},{a},{n}0")), Refuses("--numbers \"dose\""));
  options.format = {.input = {1}, .classes = 2};
  EXPECT_THAT(features(read(table("passengerid,age,label", "{n},{a},{third}"))), ElementsAre("age"));
  std::string shuffled = "case,age,label\n", nearly_sorted = shuffled;
  for (int row = 0; row < 40; ++row) {
    shuffled += fmt::format("{},{},{}\n", 500 + row * 17 % 40, row % 7, row * 17 % 40 / 20);
    nearly_sorted += fmt::format("{},{},{}\n", 500 + 3 * row, row % 7, row == 3 ? 1 : row / 20);
  }
  for (const std::string& file : {shuffled, nearly_sorted})
    EXPECT_THAT(reading(file), Refuses("--ignore \"case\""));
}

TEST_F(RolesTest, OptionsSetTheTypeScalingAndClasses) {
  options.format = {.input = {1}, .classes = 2};
  options.table = {.categories = {"store_id"}, .unscaled = {"age"}};
  options.classes = {"1", "0"};
  const Data data = read(table("store_id,age,label", "{third},{a},{half}"));
  EXPECT_THAT(data.description, ElementsAre("read as a table, in samples of [4]: 16 to train on, 4 to test",
                                            "  target: column \"label\", 2 classes: \"1\", \"0\"",
                                            "  numbers: \"age\" (not scaled)",
                                            "  categories: \"store_id\" (\"0\", \"1\", \"2\")"));
  use_weights_of(data);
  options.classes = {};
  const Batch batch = all_of(read("store_id,age,label\n2.0,31,0\n").test);
  EXPECT_THAT(batch.input.to_vector(), ElementsAre(0, 0, 1, 31));
  EXPECT_THAT(batch.target.to_vector<int64_t>(), ElementsAre(1));
}

TEST_F(RolesTest, TwoSpellingsAreOneCategoryOrAreRefused) {
  options.table.target = "price";
  const std::string clean = table("town,price", "Köln{half},{b}");
  EXPECT_EQ(read(replaced(clean, "öln0,13", "o\u0308ln0,13")).fingerprint, read(clean).fingerprint);
  for (const char* other : {"KÖLN0", "Köln0.", "Ｋöln0"})
    EXPECT_THAT(reading(replaced(clean, "Köln0,13", fmt::format("{},13", other))),
                Refuses(other, "--categories \"town\""));
  options.table.categories = {"town"};
  EXPECT_EQ(read(replaced(clean, "Köln0,13", "KÖLN0,13")).format.input, Shape{3});
}

TEST_F(RolesTest, NaIsAClassAmongCodesAndMissingAmongNumbers) {
  options.format = {.input = {1}, .classes = 2};
  const auto labelled = [](const char* first, const char* second, const char* third) {
    return replaced(replaced(replaced(table("a,label", "{a},<{third}>"), "<0>", first), "<1>", second), "<2>",
                    third);
  };
  const Data regions = read(labelled("EU", "NA", "AS"));
  EXPECT_THAT(regions.encoding.classes, ElementsAre("AS", "EU", "NA"));
  EXPECT_EQ(samples(labelled("EU", "NA", "AS")), 20);
  EXPECT_EQ(samples(labelled("0", "NA", "1")), 13);
  for (const char* label : {"NA", "null", "N/A", "?"})
    EXPECT_THAT(reading(labelled("cat", label, "dog")), Refuses("line 2", "--na class", "--na missing"));
  options.table.na = NaLabels::missing;
  EXPECT_EQ(samples(labelled("cat", "NA", "dog")), 13);
  options.table.na = NaLabels::named;
  EXPECT_EQ(samples(labelled("cat", "NA", "dog")), 20);
  use_weights_of(regions);
  EXPECT_THAT(all_of(read("a,label\n1,NA\n").test).target.to_vector<int64_t>(), ElementsAre(2));
}

TEST_F(RolesTest, TotalsAreSkippedWhereverTheyStand) {
  options.table.target = "price";
  const std::string clean = table("town,kind,area,price", "t{half},flat,{a},{b}");
  for (const std::string& saved :
       {clean + "Total,All,90,240\n", clean + "合計,,90,240\n", clean + "Total,,90,12\n",
        replaced(clean, "price\n", "price\nTotal,,90,240\n"), clean + "Sum,,90,240\nAverage,,4.5,12\n",
        clean + "Total,,90,240\nMin,,0,10\nMax,,9,14\n", clean + "Overall,,4.5,12\n",
        clean + "Итого,,90,240\nСреднее,,4.5,12\n",
        replaced(clean, "t1,flat,7,13\n", "Total,,90,240\nt1,flat,7,13\n"),
        replaced(clean, "price\n", "price\nWorld,,90,240\n"),
        replaced(clean, "t1,flat,7,13\n", "t0 Total,,45,120\nt1,flat,7,13\n") +
            "t1 Total,,45,120\nGrand Total,,90,240\n"})
    EXPECT_EQ(read(saved).fingerprint, read(clean).fingerprint) << saved;
}

TEST_F(RolesTest, NoDataIsTakenForTotals) {
  options.table.target = "area";
  const std::string clean = table("quality,area", "q{third},{b}");
  EXPECT_EQ(samples(clean + "average,70\n"), 21);
  EXPECT_EQ(samples(clean + "Total Recall,70\n"), 21);
  EXPECT_EQ(samples(clean + "Max,70\n"), 21);
  EXPECT_EQ(samples(replaced(clean, "q2", "Total")), 20);
  EXPECT_EQ(samples(table("quality,area", "Total,100{a}")), 20);
  EXPECT_EQ(samples(replaced(clean, "area\n", "area\n1917,5\nTotal Recall,70\n")), 22);
  EXPECT_THAT(reading(clean + "Total,12\n"), Refuses("line 22", "--totals keep"));
  EXPECT_THAT(reading(clean + "average,12\n"), Refuses("line 22", "--totals keep"));
  EXPECT_THAT(reading(clean + "Total,70\n"), Refuses("line 22", "--totals keep"));
  options.table.totals = TotalsRows::skip;
  EXPECT_EQ(samples(clean + "Total,70\n"), 20);
  options.table.totals = TotalsRows::keep;
  EXPECT_EQ(samples(clean + "Total,240\n"), 21);

  options.table.totals.reset();
  use_weights_of(read(replaced(clean, "q2", "average")));
  EXPECT_EQ(samples("quality,area\nq0,100\nq1,50\naverage,75\n"), 3);
}

TEST_F(RolesTest, AStrayQuoteSwallowsNoRow) {
  options.table.target = "area";
  for (const char* separator : {",", ", ", "; "}) {
    const std::string clean = table("note,area", "n{n} x,{b}");
    for (const char* last : {"n3 x", "n15 x"}) {
      const std::string stray = replaced(replaced(clean, "n2 x", "\"hello"), last, "15\"");
      EXPECT_THAT(reading(replaced(stray, ",", separator)), Refuses("line 3", "--quotes text")) << separator;
    }
  }
  const std::string lines = table("a,address,area", "{a},\"Hill,\nLeeds, {n}\",{b}");
  EXPECT_EQ(samples(lines), 20);
  EXPECT_EQ(samples(replaced(table("a,address,area", "{a},\"Hill\nLeeds\",{b}"), ",", "\t")), 20);
}

TEST_F(RolesTest, ATableThatCannotFitIsRefused) {
  options.table = {.target = "b", .categories = {"n"}};
  options.memory = 5000;
  EXPECT_THAT(reading(table("n,m,b", "{n},m{n},{b}")), Refuses("cannot fit in memory"));
  options.table = {.target = "b"};
  EXPECT_EQ(samples(table("n,m,b", "{a},{a},{b}")), 20);
}

}  // namespace
}  // namespace plumb
