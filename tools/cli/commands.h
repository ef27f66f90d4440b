// The commands and their flags, as data, so that only cli.cpp includes the parser.
#pragma once

#include <functional>
#include <variant>

#include "tools/cli/subject.h"

namespace convc {

struct Flag {
  std::string names;  // "-o,--output", or a word for a positional argument, which is required
  // Holds the default, and receives the value. A list may be given more than once.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> value;
  std::string value_name;
  std::string help;
  const Subject* only_for = nullptr;
  bool is_required = false;
  double lowest = 0;  // the range of a number
  double highest = 0x7fffffff;

  Flag& required() {
    is_required = true;
    return *this;
  }
  Flag& within(double low, double high) {
    lowest = low;
    highest = high;
    return *this;
  }
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

struct Subcommand {
  std::string name, summary, example;
  std::vector<FlagGroup> groups;
  // Called once the flags hold their values. Fails by throwing InputError or RunError.
  std::function<void()> execute;
};

// In the order of --help. Their flags point into the request.
std::vector<Subcommand> all_commands(Request& request);

// Those that do more than hand the request to its Subject.
void compile(const Request& request);
void info(const Request& request);
void quantize(const Request& request);
void tune(const Request& request);
void diff(const Request& request);
void list_targets();

}  // namespace convc
