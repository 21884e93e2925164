// How a command declares its options. This hides CLI11, whose header is slow to compile.
//
//   void add_build_command(Command program) {
//     Command command = program.subcommand({.name = "build", .summary = "...", .examples = {"tune build ..."}});
//     auto& options = command.state<BuildOptions>();
//     command.option("-o,--output", "FILE", options.output, "The library to write").required();
//     command.on_run([&options] { return build(options); });
//   }
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/spelling.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace tilewright {

enum class ExitStatus : std::uint8_t { kDone = 0, kCheckFailed = 1, kBadInput = 2, kOurBug = 3, kInterrupted = 130 };

struct CommandHelp {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // Whole command lines.
};

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}
  Option required() const;
  Option one_of(const std::vector<std::string>& choices) const;

 private:
  CLI::Option* option_;
};

struct IntegerRange {
  std::int64_t least = 0;
  std::int64_t most = kLargestCount;
};

// A handle that is cheap to copy. `names` is as "-o,--output", or as "MODEL" for a positional argument, and `kind`
// names the value in the help, as "FILE". What a variable holds beforehand is its default, which the help shows.
class Command {
 public:
  struct Program;
  Command(Program* program, CLI::App* app) : program_(program), app_(app) {}

  Command subcommand(const CommandHelp& help) const;

  // A value that lives as long as the program, for the options to be stored in.
  template <typename State>
  State& state() const {
    const auto state = std::make_shared<State>();
    keep(state);
    return *state;
  }

  void flag(const std::string& names, bool& value, const std::string& help) const;

  Option option(const std::string& names, const std::string& kind, std::string& value, const std::string& help) const;
  // May be repeated. As a positional argument it takes all that remain.
  Option option(const std::string& names, const std::string& kind, std::vector<std::string>& values,
                const std::string& help) const;
  template <std::integral Integer>
  Option option(const std::string& names, const std::string& kind, Integer& value, const std::string& help,
                IntegerRange range = {}) const {
    return parsed_option(names, kind, help, std::to_string(value), integer_parser<Integer>(value, range));
  }
  template <std::integral Integer>
  Option option(const std::string& names, const std::string& kind, std::optional<Integer>& value,
                const std::string& help, IntegerRange range = {}) const {
    return parsed_option(names, kind, help, "", integer_parser<Integer>(value, range));
  }
  Option option(const std::string& names, const std::string& kind, std::optional<double>& value,
                const std::string& help) const;
  Option option(const std::string& names, const std::string& kind, Seconds& value, const std::string& help) const;
  Option option(const std::string& names, const std::string& kind, std::optional<Seconds>& value,
                const std::string& help) const;

  // Runs after the whole command line is read, for options that have to be read together.
  void before_run(std::function<void()> preparation) const;
  // Runs after those. A command without an action needs one of its subcommands.
  void on_run(std::function<ExitStatus()> action) const;

 private:
  void keep(std::shared_ptr<void> state) const;
  using Parse = std::function<void(const std::string& text, const std::string& where)>;
  template <typename Integer>
  static Parse integer_parser(auto& value, IntegerRange range) {
    return [&value, range](const std::string& text, const std::string& where) {
      value = static_cast<Integer>(parse_integer(text, where, range.least, range.most));
    };
  }
  Option parsed_option(const std::string& names, const std::string& kind, const std::string& help,
                       const std::string& shown_default, const Parse& parse, bool repeats = false) const;

  Program* program_;
  CLI::App* app_;
};

// Reads the arguments that follow the program's name, and runs the command that they choose. Bad usage throws
// InputError. If the first argument names no command, the command is "tune".
ExitStatus run_command_line(std::vector<std::string> arguments, const std::function<void(Command)>& add_commands);

}  // namespace tilewright
