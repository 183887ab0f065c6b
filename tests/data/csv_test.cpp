#include "data/csv_files.h"
#include "plumb/data/decode_text.h"

namespace plumb {
namespace {

using testing::ElementsAre;

TEST(DecodeText, GivesUtf8WithOneKindOfLineEnding) {
  const std::string clean = "café €\n😀\n";
  EXPECT_EQ(decode_text("\uFEFFcafé €\r\n😀\r").text, clean);
  for (const bool big_endian : {false, true})
    EXPECT_EQ(decode_text(utf16_bytes(u"\uFEFFcafé €\r\n😀\n", big_endian)).text, clean);
  EXPECT_EQ(decode_text(utf16_bytes(u"café €\n😀\n"), "UTF-16LE").text, clean);
  const DecodedText western = decode_text("caf\xE9 \x80 \x93\x9C\x94");
  EXPECT_EQ(western.text, "café € “œ”");
  EXPECT_EQ(western.assumed_encoding, "Windows-1252");
}

TEST(DecodeText, IsNotMisledByASingleAccent) {
  for (const auto& [bytes, text] : {std::pair("name\nJos\xE9\n", "name\nJosé\n"),
                                    {"na\xEFve", "naïve"},
                                    {"It\x92s a good film", "It’s a good film"},
                                    {"a\xF1o,ni\xF1o\n1,2", "año,niño\n1,2"}}) {
    EXPECT_EQ(decode_text(bytes).text, text);
    EXPECT_EQ(decode_text(text).text, text);
  }
}

TEST(DecodeText, RefusesWhatItWouldMisread) {
  const std::string russian = "\xEF\xF0\xE8\xE2\xE5\xF2";
  EXPECT_THAT([&] { decode_text(russian); }, Refuses("ambiguous", "--encoding WINDOWS-1251"));
  EXPECT_EQ(decode_text(russian, "WINDOWS-1251").text, "привет");
  EXPECT_THAT([&] { decode_text(russian, "Russian"); }, Refuses("no encoding is named"));
  EXPECT_THAT([] { decode_text("très bon été\ncaf\xE9"); }, Refuses("line 2 is not UTF-8"));
  EXPECT_THAT([] { decode_text("name\nJosé\nJos\xE9\n"); }, Refuses("not UTF-8"));
  EXPECT_THAT([] { decode_text("a\n\xF4\x9F\x98\x81", "UTF-8"); }, Refuses("line 2 is not UTF-8"));
  EXPECT_THAT([] { decode_text(utf16_file("ab") + "c"); }, Refuses("not UTF-16"));
  EXPECT_THAT([] { decode_text(utf16_bytes(u"a,b\n")); }, Refuses("--encoding UTF-16LE"));
  EXPECT_THAT([] { decode_text(std::string("PK\3\4\0\0", 6)); }, Refuses("not text", "spreadsheet"));
}

/// Reads one series in many spellings. Its times cross noon, midnight, the 12th and the end of a month.
class SavedCsvTest : public CsvTest {
 protected:
  static constexpr int rows = 40;
  SavedCsvTest() { options.format = {.input = {4, 1}, .target = {1}}; }

  /// `row` has {d}, {m}, {month}, {h}, {h12}, {half} and {unix} for the time, and {k} and {n} for k * 1000 +
  /// n.
  static std::string lines(const std::string& row, bool newest_first = false) {
    std::string text;
    for (int i = 0; i < rows; ++i) {
      const int step = newest_first ? rows - 1 - i : i, hour = step * 18 % 24, day = 10 + step * 18 / 24;
      text += fmt::format(fmt::runtime(row + "\n"), fmt::arg("d", day > 31 ? day - 31 : day),
                          fmt::arg("m", day > 31 ? 8 : 7), fmt::arg("month", day > 31 ? "Aug" : "Jul"),
                          fmt::arg("h", hour), fmt::arg("h12", (hour + 11) % 12 + 1),
                          fmt::arg("half", hour < 12 ? "AM" : "PM"),
                          fmt::arg("unix", 1'404'950'400 + step * 18 * 3600), fmt::arg("k", step % 7 + 1),
                          fmt::arg("n", 100 + step));
    }
    return text;
  }

  void expect_clean(const std::string& contents) const {
    SCOPED_TRACE(contents.substr(0, 120));
    const Data expected = read(clean);
    try {
      const Data data = read(contents);
      EXPECT_EQ(data.fingerprint, expected.fingerprint);
      EXPECT_EQ(data.test_names, expected.test_names);
    } catch (const InputError& error) {
      ADD_FAILURE() << error.what();
    }
  }

  const std::string iso = "2014-{m:02}-{d:02} {h:02}:00:00";
  const std::string clean = "time,value\n" + lines(iso + ",{k}{n}.5");
  const std::string german = "Zeit;Wert\n" + lines("{d:02}.{m:02}.2014 {h:02}:00;{k}.{n},5");
};

TEST_F(SavedCsvTest, InAnyEncodingAndWithAnyLineEnding) {
  expect_clean("\uFEFF" + replaced(clean, "\n", "\r\n"));
  expect_clean(replaced(clean, "\n", "\r"));
  expect_clean(replaced(clean, "\n", "\r\r\n"));
  expect_clean(clean.substr(0, clean.size() - 1));
  expect_clean(utf16_file(replaced(replaced(clean, ",", "\t"), "\n", "\r\n")));
  options.table.target = "Fahrgäste";
  EXPECT_THAT(read(replaced(german, "Wert", "Fahrg\xE4ste")), Notes("Windows-1252"));
  EXPECT_EQ(read(replaced(german, "Wert", "FAHRGA\u0308STE")).encoding.target->name, "FAHRGA\u0308STE");
}

TEST_F(SavedCsvTest, WithAnySeparator) {
  expect_clean(german);
  for (const char* separator : {";", "\t", "|", " , "}) expect_clean(replaced(clean, ",", separator));
  expect_clean("sep=;\n" + german);
  expect_clean("sep=~\n" + replaced(clean, ",", "~"));
  expect_clean(replaced(clean, "\n", ",,\n"));
  expect_clean("time;value\n" + lines(iso + ";{k}{n},5;"));
  expect_clean("\"time\",\"value\"\n" + lines('"' + iso + R"(", "{k}{n}.5")"));
}

TEST_F(SavedCsvTest, WithNumbersAsSpreadsheetsShowThem) {
  for (const char* number : {"\"{k},{n}.50\"", "\"{k}{n},5\"", "{k}'{n}.5", "\"{k}\u202F{n},5 €\"",
                             "\"${k},{n}.5\"", "+{k}.{n}5E+03", "{k}{n}50%"})
    expect_clean("time,value\n" + lines(iso + "," + number));
}

TEST_F(SavedCsvTest, WithAnySpellingOfDates) {
  for (const char* time :
       {"2014-{m:02}-{d:02}T{h:02}:00:00.000Z", "2014-{m:02}-{d:02} {h:02}:00:00-04:00",
        "2014/{m}/{d} {h}:00", "{d}/{m}/2014 {h}:00", "{m}/{d}/14 {h12}:00 {half}", "{d}-{month}-14 {h}:00",
        "2014{m:02}{d:02}T{h:02}0000Z", "\"{month} {d}, 2014, {h12}:00:00\u202F{half}\"",
        "{d}. {m}. 2014 {h}:00", "{unix}", "{unix}000", "2014{m:02}{d:02}{h:02}",
        "2014{m:02}{d:02}{h:02}0000", "2014{m:02}{d:02} {h:02}00", "2014年{m}月{d}日 {h}:00"}) {
    expect_clean("time,value\n" + lines(time + std::string(",{k}{n}.5")));
  }
  expect_clean("Date;Time;value\n" + lines("{d}/{m}/2014;{h}:00:00;{k}{n}.5"));
  expect_clean("time,value\n" + lines(iso + ",{k}{n}.5", /*newest_first=*/true));
}

TEST_F(SavedCsvTest, RefusesDatesThatItCannotRead) {
  const std::string french = "quand,valeur\n" + lines("{d}/{m}/2014 {h}h00,{k}{n}", /*newest_first=*/true);
  EXPECT_THAT(reading(french), Refuses("line 2", "\"quand\"", "not a date", "--ignore"));
  EXPECT_THAT(reading(replaced(german, "10.07.2014 00:00", "unbekannt")),
              Refuses("\"unbekannt\"", "not a date"));
  options.table.ignore = {"quand"};
  EXPECT_THAT(read(french), Says("time: no column"));
}

TEST_F(SavedCsvTest, WithRowsAroundTheTable) {
  for (const char* title : {"Passengers\n", "Passengers,\n,\n", "Passengers, by the hour\n",
                            "Source,TLC\nMade,2015-02-01\n\n", "\n\n# a, b, c\n"})
    expect_clean(title + clean);
  expect_clean("Fahrgäste, stündlich\nNew York, 2014\n" + german);
  for (const char* ending :
       {"Total,159800\n", ",159800\n", "\n,\n", "\nSource: TLC,\n", "Total:,\"158,800\"\nSource: TLC\n"})
    expect_clean(clean + ending);
  expect_clean(replaced(clean, "2014-07-19 00", "\n,\ntime,value\n2014-07-19 00"));
  expect_clean(",time,value\n" + lines("{n}," + iso + ",{k}{n}.5"));
  expect_clean(lines(iso + ",{k}{n}.5"));

  const Data data = read("Passengers\n" + clean + "Total,1\n");
  EXPECT_THAT(data, Notes("skipped 1 row above the header on line 2", "Passengers"));
  EXPECT_THAT(data, Notes("line 43", "totals"));
}

TEST_F(SavedCsvTest, NamesTheOptionThatSettlesAnAmbiguity) {
  const std::string dates =
      "day,value\n"
      "01/02/2014,1\n02/02/2014,2\n03/02/2014,3\n04/02/2014,4\n05/02/2014,5\n06/02/2014,6\n";
  EXPECT_THAT(reading(dates), Refuses("my data.csv", "line 2", "--date-order dmy if it is 2014-02-01",
                                      "mdy if it is 2014-01-02"));
  options.table.date_order = DateOrder::mdy;
  EXPECT_EQ(read(dates).forecast_name, "2014-07-02");
  options.table.date_order = DateOrder::dmy;
  EXPECT_EQ(read(dates).forecast_name, "2014-02-07");

  const std::string numbers = "time;value\n" + lines(iso + ";{k}.{n}");
  EXPECT_THAT(reading(numbers), Refuses("--decimal point if it is 1.1", "--decimal comma if it is 1100"));
  options.table.target = "value";
  EXPECT_GT(read("time;value;rain\n" + lines(iso + ";{k}.{n};0,5")).encoding.target->scaling.mean, 1000);
  EXPECT_THAT(read("time,value\n" + lines(iso + ",\"{k},{n}\"")),
              Notes("read \"1,100\" as 1100", "--decimal comma"));
  options.table.decimal = DecimalMark::comma;
  EXPECT_GT(read(numbers).encoding.target->scaling.mean, 1000);
}

TEST_F(SavedCsvTest, NamesTheLineThatIsWrong) {
  EXPECT_THAT(reading(replaced(clean, "3102.5", "3102.5x")), Refuses("line 4", "\"value\"", "not a number"));
  EXPECT_THAT(reading(replaced(clean, "3102.5", "inf")), Refuses("line 4", "not a number"));
  EXPECT_THAT(reading(replaced(clean, "3102.5", "\"3102,5\"")), Refuses("line 4", "decimal comma", "line 2"));
  EXPECT_THAT(reading(replaced(clean, "3102.5", "3,102.5")), Refuses("line 4 has 3 cells", "quotes"));
  EXPECT_THAT(reading(replaced(clean, ",3102.5", "")), Refuses("line 4 has 1 cell"));
  EXPECT_THAT(reading(replaced(clean, "3102.5", "\"3102.5")), Refuses("line 4", "does not close"));
  EXPECT_THAT(reading(replaced(clean, "07-11 12", "02-30 12")), Refuses("line 4", "not a date"));
  EXPECT_THAT(reading(replaced(german, "20.07.", "07.20.")), Refuses("order of the dates above"));
  EXPECT_THAT(reading(replaced(clean, "07-11 12:00:00", "07-11 12:00:00Z")), Refuses("line 4", "zone"));
  EXPECT_THAT(reading("time,value\n" + lines(iso + ",{k}{n},5")),
              Refuses("ambiguous", "line 2", "--separator"));
  EXPECT_THAT(reading("year,value\n1-Dec-68,1\n1-Jan-69,2\n"), Refuses("line 3", "four digits"));
  EXPECT_THAT(reading("a,a\n1,2\n"), Refuses("two columns"));
  EXPECT_THAT(reading("time,value\n"), Refuses("no rows"));
  EXPECT_THAT(reading(" \n"), Refuses("empty"));
}

class PlainTableTest : public CsvTest {
 protected:
  PlainTableTest() {
    options.format = {.input = {99}, .classes = 9};
    for (int row = 0; row < 20; ++row)
      table += fmt::format("{},{},{},{}\n", row, row * row, row % 2 == 0 ? "red" : "blue", row < 10 ? 10 : 2);
  }

  std::string table = "id,size,colour,grade\n";
};

TEST_F(PlainTableTest, ScalesByTheTrainingPartAndGivesAFeatureForEachCategory) {
  EXPECT_THAT(reading(table), Refuses("--target", "\"grade\""));
  options.table = {.target = "Grade", .numbers = {"size"}};
  options.validation = 0.25;
  const Data data = read(table);
  EXPECT_THAT(data.encoding.classes, ElementsAre("2", "10"));
  EXPECT_EQ(data.format.input, Shape{3});
  EXPECT_EQ(data.format.classes, 2);
  EXPECT_EQ(data.validation->size(), 4);
  const std::vector<float> train = all_of(data.train).input.to_vector();
  ASSERT_EQ(train.size(), 12 * 3);
  double sum = 0, squares = 0;
  for (size_t i = 0; i < train.size(); i += 3) {
    sum += train[i];
    squares += train[i] * train[i];
  }
  EXPECT_NEAR(sum, 0, 1e-5);
  EXPECT_NEAR(squares, 12, 1e-5);

  use_weights_of(data);
  const Data fresh = read("colour;size\nred;7\ngreen;\n");
  EXPECT_THAT(all_of(fresh.test).input.to_vector(),
              ElementsAre(data.encoding.columns[0].scaling.apply(7), 0, 1, 0, 0, 0));
  EXPECT_FALSE(all_of(fresh.test).target.defined());
  EXPECT_THAT(fresh.test_names, ElementsAre("line 2", "line 3"));
  EXPECT_THAT(fresh, Notes("green", "did not see"));
  EXPECT_THAT(fresh, Notes("\"size\" lacks 1 value"));
  EXPECT_THAT(reading("colour,height\nred,7\n"), Refuses("no column \"size\""));
  EXPECT_THAT(reading("colour,size,grade\nred,7,3\n"), Refuses("line 2", "none of the saved"));
}

TEST_F(PlainTableTest, PredictsANumberInItsOwnUnits) {
  options.format = {.input = {1}, .target = {1}};
  options.table = {.target = "size", .ignore = {"colour"}};
  const Data data = read(table + "20,,red,2\n");
  EXPECT_THAT(data, Notes("skipped 1 row with no \"size\"", "line 22"));
  EXPECT_EQ(data.format.input, Shape{1});
  use_weights_of(data);
  EXPECT_NEAR(data.encoding.target->scaling.undo(all_of(read("size,grade\n(12.5),2\n").test).target.item()),
              -12.5, 1e-4);
}

TEST_F(PlainTableTest, RefusesWhatAreNotClasses) {
  options.table.target = "size";
  EXPECT_THAT(reading(table), Refuses("20 different values", "mse"));
  options.table.target = "colour";
  EXPECT_THAT(reading(table + "20,1,Red,2\n"), Refuses("both \"Red\" and \"red\"", "--categories"));
}

TEST(SavedEncoding, IsRefusedIfDamaged) {
  EXPECT_THAT([] { Encoding::from_metadata({{"plumb_columns", "[1]"}}); }, Refuses("plumb_columns"));
  const Encoding no_spread{.target = ColumnEncoding{"x", {0, 0}}};
  EXPECT_THAT([&] { Encoding::from_metadata(no_spread.to_metadata()); }, Refuses("plumb_target"));
}

}  // namespace
}  // namespace plumb
