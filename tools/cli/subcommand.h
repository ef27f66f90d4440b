// What each command's file provides. Flags are data, so that only cli.cpp includes the parser.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace convc {

struct Flag {
  std::string names;  // "-o,--output", or a word for a positional argument, which is required
  // Holds the default, and receives the value. A list may be given more than once.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> value;
  std::string value_name;
  std::string help;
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
using Flags = std::vector<Flag>;

inline Flags joined(std::initializer_list<Flags> groups) {
  Flags all;
  for (const Flags& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

struct Usage {
  std::string name;
  std::string summary;
  std::string example;
  Flags flags;
};

class Subcommand {
 public:
  virtual ~Subcommand() = default;
  virtual Usage usage() = 0;
  // Called once the flags hold their values. Fails by throwing InputError or RunError.
  virtual void execute() = 0;
};

std::unique_ptr<Subcommand> bench_command();
std::unique_ptr<Subcommand> compile_command();
std::unique_ptr<Subcommand> diff_command();
std::unique_ptr<Subcommand> explain_command();
std::unique_ptr<Subcommand> import_command();
std::unique_ptr<Subcommand> run_command();
std::unique_ptr<Subcommand> targets_command();
std::unique_ptr<Subcommand> tune_command();
std::unique_ptr<Subcommand> verify_command();

}  // namespace convc
