#include "tools/cli/cli.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "core/layer/names.h"
#include "core/support/error.h"
#include "tools/cli/subcommand.h"

namespace convc {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

// In the order of --help.
constexpr std::unique_ptr<Subcommand> (*kSubcommands[])() = {
    compile_command,  //
    run_command,      //
    verify_command,   //
    bench_command,    //
    explain_command,  //
    tune_command,     //
    import_command,   //
    diff_command,     //
    targets_command,  //
};

CLI::Option* add_option(CLI::App& app, const Flag& flag, bool& value) {
  return app.add_flag(flag.names, value, flag.help);
}

CLI::Option* add_option(CLI::App& app, const Flag& flag, std::string& value) {
  return app.add_option(flag.names, value, flag.help)->capture_default_str();
}

CLI::Option* add_option(CLI::App& app, const Flag& flag, std::vector<std::string>& values) {
  return app.add_option(flag.names, values, flag.help)->allow_extra_args(false);
}

template <typename Number>
CLI::Option* add_option(CLI::App& app, const Flag& flag, Number& value) {
  const auto check = [low = flag.lowest, high = flag.highest](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    if (number >= low && number <= high) return std::string();
    return fmt::format("expected a number from {} to {}, not {}", low, high, text);
  };
  CLI::Option* option = app.add_option(flag.names, value, flag.help)->check(check);
  // A default outside the range means that the flag is absent.
  return value < flag.lowest ? option : option->capture_default_str();
}

void add_subcommand(CLI::App& parent, Subcommand& subcommand) {
  const Usage usage = subcommand.usage();
  CLI::App& app = *parent.add_subcommand(usage.name, usage.summary);
  if (!usage.example.empty()) app.footer("Example:\n  " + usage.example);
  for (const Flag& flag : usage.flags) {
    std::visit([&](auto* value) { return add_option(app, flag, *value); }, flag.value)
        ->type_name(flag.value_name)
        ->required(flag.is_required || flag.names[0] != '-');
  }
  app.callback([&subcommand] { subcommand.execute(); });
}

int report(const std::string& message, int status) {
  std::fflush(stdout);
  fmt::print(stderr, "convc: {}\n", without_control_characters(message));
  return status;
}

}  // namespace

int run_cli(int argc, const char* const* argv) {
  CLI::App app("Compiles convolutions into small, fast C libraries.", "convc");
  app.set_version_flag("--version", "convc " CONVC_VERSION);
  app.footer(
      "`convc COMMAND --help` lists a command's options.\n"
      "Exit status: 0 success, 1 a failed check or run, 2 bad input.");
  app.require_subcommand(0, 1);
  std::vector<std::unique_ptr<Subcommand>> subcommands;
  for (const auto make : kSubcommands) add_subcommand(app, *subcommands.emplace_back(make()));

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) return report("name a command\n\n" + app.help(), kBadInput);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return report("cannot write to standard output", kFailed);
    }
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(fmt::format("{}; see --help", error.what()), kBadInput);
  } catch (const InputError& error) {
    return report(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}

}  // namespace convc
