#include <cmath>

#include "data/csv_files.h"

namespace plumb {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::IsEmpty;
using testing::Pointwise;

class SeriesTest : public CsvTest {
 protected:
  SeriesTest() { options.format = {.input = {2, 11}, .target = {1}}; }

  /// A row for each of these hours since the start of 2020, whose value is the hour.
  static std::string hourly(const std::vector<int>& hours) {
    std::string text = "time,load\n";
    for (const int hour : hours)
      text += fmt::format("2020-01-{:02} {:02}:00,{}\n", 1 + hour / 24, hour % 24, hour);
    return text;
  }
  static std::string hours_below(int count) {
    std::vector<int> hours(count);
    std::iota(hours.begin(), hours.end(), 0);
    return hourly(hours);
  }

  /// In the target's units: each window's values of it, and then the sample's target.
  static std::vector<int> samples(const Data& data, const std::shared_ptr<const Dataset>& part) {
    const Batch batch = all_of(part);
    const auto unscaled = [&](float value) {
      return static_cast<int>(std::lround(data.encoding.target->scaling.undo(value)));
    };
    std::vector<int> values;
    for (int64_t row = 0; row < batch.rows(); ++row) {
      for (int64_t step = 0; step < 2; ++step)
        values.push_back(unscaled(batch.input.data()[(2 * row + step) * data.format.input[1]]));
      if (batch.target.defined()) values.push_back(unscaled(batch.target.data()[row]));
    }
    return values;
  }

  /// Of a new file.
  std::vector<int> samples_of(const std::string& contents) {
    options.test_only = true;
    const Data data = read(contents);
    return samples(data, data.test);
  }
};

TEST_F(SeriesTest, SplitsInTimeAndScalesByTheTrainingPart) {
  options.validation = 0.25;
  const Data data = read(hours_below(7));
  EXPECT_THAT(samples(data, data.train), ElementsAre(0, 1, 2, 1, 2, 3, 2, 3, 4));
  EXPECT_THAT(samples(data, data.validation), ElementsAre(3, 4, 5));
  EXPECT_THAT(samples(data, data.test), ElementsAre(4, 5, 6));
  EXPECT_THAT(data.test_names, ElementsAre("2020-01-01 06:00:00"));
  EXPECT_DOUBLE_EQ(data.encoding.target->scaling.mean, 2);
  EXPECT_DOUBLE_EQ(data.encoding.target->scaling.deviation, std::sqrt(2));
  EXPECT_THAT(data.last_values, ElementsAre(3 / std::sqrt(2)));
  EXPECT_THAT(data.encoding.series->cycles, IsEmpty());
  EXPECT_NE(data.fingerprint, read(replaced(hours_below(7), ",6", ",7")).fingerprint);
}

TEST_F(SeriesTest, AddsTheCyclesThatTheTrainingPartCovers) {
  EXPECT_THAT(read(hours_below(240)).encoding.series->cycles, ElementsAre("day", "week"));
  const Data data = read(hours_below(48));
  EXPECT_EQ(data.format.input, (Shape{2, 3}));
  use_weights_of(data);
  const Data fresh = read(hourly({5, 6}));
  const std::vector<float> window = all_of(fresh.forecast).input.to_vector();
  EXPECT_THAT(std::vector(window.begin() + 4, window.end()), Pointwise(FloatNear(1e-6), {1.0F, 0.0F}));
}

TEST_F(SeriesTest, ForecastsTheStepAfterANewFile) {
  const Data trained = read(hours_below(48));
  use_weights_of(trained);
  const Data data = read(hourly({70, 71}) + "2020-01-04 00:00,\n");
  EXPECT_EQ(data.test, nullptr);
  EXPECT_EQ(data.encoding.target->scaling.mean, trained.encoding.target->scaling.mean);
  EXPECT_THAT(samples(data, data.forecast), ElementsAre(70, 71));
  EXPECT_EQ(data.forecast_name, "2020-01-04 00:00:00");
  EXPECT_THAT(reading(hourly({70})), Refuses("1 step", "takes 2"));
  EXPECT_THAT(reading(hourly({2, 4, 6})), Refuses("2 h apart", "1 h"));
  EXPECT_THAT(reading("load\n1\n2\n3\n"), Refuses("need dates"));
}

TEST_F(SeriesTest, FillsShortGapsFromThePastAndNeverSpansLongOnes) {
  const std::string file = hourly({0, 1, 2, 4, 5, 20, 21, 22});
  EXPECT_THAT(samples_of(file), ElementsAre(0, 1, 2, 2, 2, 4, 2, 4, 5, 20, 21, 22));
  EXPECT_THAT(read(file), Notes("no row for 1 step", "03:00"));
  EXPECT_THAT(read(file), Notes("1 gap", "05:00"));
  EXPECT_THAT(samples_of(replaced(hours_below(5), ",3", ",NA")), ElementsAre(0, 1, 2, 2, 2, 4));

  const std::string uneven = replaced(hours_below(6), "05:00", "05:25");
  EXPECT_THAT(reading(uneven), Refuses("line 7", "steps of 1 h", "--gaps ignore"));
  options.table.gaps = Gaps::ignore;
  EXPECT_THAT(samples_of(hourly({0, 1, 9})), ElementsAre(0, 1, 9));
}

TEST_F(SeriesTest, MergesRepeatedTimesOnlyAsTold) {
  EXPECT_THAT(samples_of(hourly({0, 1, 1, 2})), ElementsAre(0, 1, 2));
  const std::string file = hours_below(3) + "2020-01-01 01:00,5\n";
  EXPECT_THAT(reading(file), Refuses("lines 3 and 5", "--repeats"));
  for (const auto& [repeats, value] :
       {std::pair(Repeats::first, 1), {Repeats::last, 5}, {Repeats::mean, 3}}) {
    options.table.repeats = repeats;
    EXPECT_THAT(samples_of(file), ElementsAre(0, value, 2));
  }
}

TEST_F(SeriesTest, CountsInMonthsAndAcrossZones) {
  options.test_only = true;
  EXPECT_EQ(read("month,sales\n2019-11,1\n2019-12,2\n2020-01,3\n").forecast_name, "2020-02-01");
  EXPECT_EQ(read("end,sales\n2019-11-30,1\n2019-12-31,2\n2020-01-31,3\n").forecast_name, "2020-02-29");
  EXPECT_EQ(read("year,sales\n2001,1\n2000,2\n1999,3\n").forecast_name, "2002");
  EXPECT_EQ(read("date,sales\n201911,1\n201912,2\n202001,3\n").forecast_name, "2020-02-01");
  EXPECT_EQ(read("year,month,y\n2019,11,1\n2019,12,2\n2020,1,3\n").forecast_name, "row 4");
  EXPECT_EQ(read("sales\n1\n2\n3\n").forecast_name, "row 4");
  EXPECT_THAT(
      samples_of("t,v\n2020-10-25T02:00+02:00,1\n2020-10-25T02:00+01:00,2\n2020-10-25T03:00+01:00,3\n"),
      ElementsAre(1, 2, 3));
}

TEST_F(SeriesTest, CrossesAChangeOfSummerTime) {
  const auto file = [](const std::vector<std::string>& times) {
    std::string text = "time,load\n";
    for (size_t row = 0; row < times.size(); ++row) text += fmt::format("2021-{},{}\n", times[row], row);
    return text;
  };
  for (const std::string& series :
       {file({"03-27T12:00+01:00", "03-27T18:00+01:00", "03-28T00:00+01:00", "03-28T06:00+02:00",
              "03-28T12:00+02:00"}),
        file({"10-30T12:00+02:00", "10-30T18:00+02:00", "10-31T00:00+02:00", "10-31T06:00+01:00",
              "10-31T12:00+01:00"}),
        file({"03-27T11:00Z", "03-27T17:00Z", "03-27T23:00Z", "03-28T04:00Z", "03-28T10:00Z"}),
        file({"03-27 13:00", "03-27 19:00", "03-28 01:00", "03-28 08:00", "03-28 14:00"}),
        file({"03-27 21:00", "03-27 23:00", "03-28 01:00", "03-28 04:00", "03-28 06:00"})})
    EXPECT_THAT(samples_of(series), ElementsAre(0, 1, 2, 1, 2, 3, 2, 3, 4)) << series;
  EXPECT_THAT(reading(file({"03-27 00:00", "03-27 06:00", "03-27 12:00", "03-27 19:00", "03-28 00:00",
                            "03-28 06:00"})),
              Refuses("line 6", "--gaps ignore"));
}

TEST_F(SeriesTest, TakesASpreadsheetsNumbersForDatesOnlyAsTold) {
  const std::string file = "time,load\n43831,0\n43831.04167,1\n43831.08333,2\n43831.125,3\n43831.16667,4\n";
  EXPECT_THAT(reading(file), Refuses("line 2", "--time-numbers days"));
  options.table.time_numbers = TimeNumbers::days;
  EXPECT_EQ(read(file).forecast_name, "2020-01-01 05:00:00");
  use_weights_of(read(hours_below(48)));
  EXPECT_EQ(read(file).forecast_name, "2020-01-01 05:00:00");
}

TEST_F(SeriesTest, LearnsAnotherTargetInItsOwnUnits) {
  const std::string file =
      "day,rain,sales\n2020-01-01,0,10\n2020-01-02,1,20\n2020-01-03,2,30\n2020-01-04,1,40\n";
  options.table = {.target = "rain", .ignore = {"sales"}};
  options.encoding = read(file).encoding;
  options.table = {.target = "sales"};
  const Data data = read(file);
  EXPECT_EQ(data.encoding.target->name, "sales");
  EXPECT_DOUBLE_EQ(data.encoding.columns[0].scaling.mean, 20);
  EXPECT_THAT(samples(data, data.test), ElementsAre(20, 30, 40));
}

TEST_F(SeriesTest, TakesOtherColumnsAsFeatures) {
  const std::string file = "day,rain,sales\n2020-01-01,0,1\n2020-01-02,1,2\n2020-01-03,0,3\n2020-01-04,1,4\n";
  EXPECT_THAT(reading(file), Refuses("--target", "\"rain\", \"sales\""));
  options.table.target = "sale";
  EXPECT_THAT(reading(file), Refuses("no column \"sale\""));
  options.table.target = "sales";
  const Data data = read(file);
  EXPECT_EQ(data.format.input, (Shape{2, 2}));
  EXPECT_THAT(samples(data, data.test), ElementsAre(2, 3, 4));
  options.format.input = {144, 11};
  EXPECT_THAT(reading(file), Refuses("4 rows", "144 steps"));
}

}  // namespace
}  // namespace plumb
