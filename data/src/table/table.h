#pragma once

#include <filesystem>
#include <fmt/core.h>
#include <map>

#include "plumb/data/table_options.h"
#include "readers.h"
#include "table/records.h"

namespace plumb {

/// The header and rows of a CSV file, with what lies around them left out. See docs/text-and-tables.md.
class Table {
 public:
  /// Throws InputError. It adds to `notices` for as long as it lasts.
  Table(std::filesystem::path path, TableOptions options, std::vector<std::string>& notices);

  const std::filesystem::path& path() const { return path_; }
  const TableOptions& options() const { return options_; }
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
  /// The column that has one of these names, if exactly one that is not ignored has.
  std::optional<int64_t> find_usual(std::initializer_list<std::string_view> names) const;
  bool is_ignored(int64_t column) const { return ignored_[column]; }
  /// Whether its name says that it only numbers the rows, or it has none.
  bool is_row_number(int64_t column) const;

  /// Throws InputError, naming the line and column and quoting the cell, of which `fault` goes on.
  [[noreturn]] void refuse(int64_t row, int64_t column, std::string_view fault) const;
  template <class... Args>
  void notice(fmt::format_string<Args...> text, Args&&... args) const {
    notices_.push_back(path_.string() + ": " + fmt::format(text, std::forward<Args>(args)...));
  }

 private:
  Records read_records();
  void take_header();
  void drop_ending();
  void check_rows() const;

  std::filesystem::path path_;
  TableOptions options_;
  std::vector<std::string>& notices_;
  char separator_ = no_separator;
  Records records_;
  bool has_header_ = false;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> places_;
  /// By as_in_words(). Empty where two columns are alike.
  std::map<std::string, std::optional<int64_t>> folded_places_;
  std::vector<bool> ignored_;
};

}  // namespace plumb
