#pragma once

#include <filesystem>
#include <fmt/core.h>
#include <map>

#include "readers.h"
#include "table/records.h"

namespace plumb {

/// What the options say that a column is.
enum class Asked : uint8_t { nothing, ignore, categories, numbers, unscaled };
constexpr std::array asking_options{"", "--ignore", "--categories", "--numbers", "--unscaled"};

/// The header and rows of a CSV file, with what lies around them left out. See docs/text-and-tables.md.
class Table {
 public:
  /// Throws InputError. It adds to the notices of `data`, and the columns left out, for as long as it lasts.
  Table(std::filesystem::path path, const DataOptions& options, Data& data);

  const std::filesystem::path& path() const { return path_; }
  const DataOptions& options() const { return options_; }
  /// The encoding of saved weights, if they were trained on a table or a series. Otherwise null.
  const Encoding* saved() const {
    return options_.encoding && options_.encoding->target && !options_.encoding->columns.empty()
               ? &*options_.encoding
               : nullptr;
  }
  char separator() const { return separator_; }

  bool has_header() const { return has_header_; }
  int64_t rows() const { return std::ssize(records_.list); }
  int64_t columns() const { return std::ssize(names_); }
  /// Without a header they are 1, 2 and so on.
  const std::vector<std::string>& names() const { return names_; }
  std::string_view cell(int64_t row, int64_t column) const {
    return records_.cell(records_.list[row], column);
  }
  int64_t line(int64_t row) const { return records_.list[row].line; }

  /// By its exact name, or else in any case.
  std::optional<int64_t> find(const std::string& name) const;
  /// The same, but throws InputError, saying that `asker` wants it.
  int64_t column(const std::string& name, std::string_view asker) const;
  /// The same as find(), but nothing for a column that is ignored.
  std::optional<int64_t> find_used(const std::string& name) const {
    return find(name) && !is_ignored(*find(name)) ? find(name) : std::nullopt;
  }
  /// The column that has one of these names, if exactly one that is not ignored has.
  std::optional<int64_t> find_usual(std::initializer_list<std::string_view> names) const;
  Asked asked(int64_t column) const { return asked_[column]; }
  Asked asked(const std::string& name) const { return asked_[*find(name)]; }
  bool is_ignored(int64_t column) const { return asked_[column] == Asked::ignore; }
  /// Whether its name says that it only tells the rows apart, or it has none, and no option says otherwise.
  bool is_id(int64_t column) const;
  /// Those that are not `taken`, ignored or ids.
  std::vector<int64_t> other_columns(const std::vector<int64_t>& taken) const;
  void leave_out(const std::string& name, std::string reason) const {
    data_.encoding.left_out.push_back({name, std::move(reason)});
  }

  /// Throws InputError, naming the line and column and quoting the cell, of which `fault` goes on.
  [[noreturn]] void refuse(int64_t row, int64_t column, std::string_view fault) const;
  template <class... Args>
  void notice(fmt::format_string<Args...> text, Args&&... args) const {
    data_.notices.push_back(path_.string() + ": " + fmt::format(text, std::forward<Args>(args)...));
  }

 private:
  Records read_records();
  void take_header();
  void drop_ending();
  void check_rows() const;

  std::filesystem::path path_;
  const DataOptions& options_;
  Data& data_;
  /// With the saved weights' names, which show which line is the header.
  TableOptions layout_;
  char separator_ = no_separator;
  Records records_;
  bool has_header_ = false;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> places_;
  /// By as_in_words(). Empty where two columns are alike.
  std::map<std::string, std::optional<int64_t>> folded_places_;
  std::vector<Asked> asked_;
};

}  // namespace plumb
