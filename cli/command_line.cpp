#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>

#include "support/error.h"
#include "support/version.h"

namespace tilewright {

struct Command::Program {
  std::vector<std::shared_ptr<void>> states;
  std::map<const CLI::App*, std::vector<std::string>> examples;
  std::map<const CLI::App*, std::function<ExitStatus()>> actions;
  std::map<const CLI::App*, std::vector<std::function<void()>>> preparations;
};

namespace {

constexpr const char* kDefaultCommand = "tune";

std::vector<const CLI::App*> subcommands_of(const CLI::App& app) { return app.get_subcommands(nullptr); }

std::vector<std::string> command_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : subcommands_of(app)) {
    if (command->get_name() != kDefaultCommand) names.push_back(command->get_name());
  }
  return names;
}

// The words that choose a command, as "tune db list".
std::string words_of(const CLI::App& app) {
  if (app.get_name() == kDefaultCommand) return kDefaultCommand;
  return concat(words_of(*app.get_parent()), " ", app.get_name());
}

std::string usage_of(const CLI::App& app) {
  std::string usage = words_of(app);
  if (!subcommands_of(app).empty()) return usage + " COMMAND ...";
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      usage += option->get_required() ? " " + option->get_name() : concat(" [", option->get_name(), "]");
    } else if (option->get_required()) {
      const auto& letters = option->get_snames();
      usage += concat(" ", letters.empty() ? option->get_name() : "-" + letters[0], " ", option->get_type_name());
    }
  }
  return usage + " [OPTIONS]";
}

// Prints `term`, and beside it `text` wrapped into a column.
void print_entry(const std::string& term, const std::string& text) {
  constexpr std::size_t kColumn = 28;
  constexpr std::size_t kWidth = 100;
  std::string line = "  " + term;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() + 1 + word.size() > kWidth) std::cout << std::exchange(line, "") << "\n";
    line.resize(std::max(line.size() + 1, kColumn), ' ');
    line += word;
  }
  std::cout << line << "\n";
}

void print_options(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    std::string term = option->get_name();
    if (!option->get_snames().empty() && !option->get_lnames().empty()) {
      term = concat("-", option->get_snames()[0], ", ", term);
    }
    if (!option->get_positional() && option->get_items_expected() > 0) term += " " + option->get_type_name();
    const std::string initial = option->get_default_str();
    print_entry(term, concat(option->get_description(), initial.empty() ? "" : concat(" (default: ", initial, ")")));
  }
}

// The program's own help is also that of its default command.
void print_help(const Command::Program& program, const CLI::App& app) {
  const CLI::App* implied = app.get_parent() == nullptr ? app.get_subcommand_no_throw(kDefaultCommand) : nullptr;
  std::cout << app.get_description() << "\n\nUsage:\n";
  if (implied != nullptr) std::cout << "  " << usage_of(*implied) << "\n";
  std::cout << "  " << usage_of(app) << "\n";

  const std::vector<std::string> commands = command_names(app);
  if (!commands.empty()) std::cout << "\nCommands (each has its own --help):\n";
  for (const std::string& name : commands) print_entry(name, app.get_subcommand(name)->get_description());

  std::cout << "\nOptions:\n";
  if (implied != nullptr) print_options(*implied);
  print_options(app);
  print_entry("-h, --help", "Print this help");

  const auto examples = program.examples.find(implied != nullptr ? implied : &app);
  if (examples != program.examples.end() && !examples->second.empty()) {
    std::cout << "\nExamples:\n  " << join(examples->second, "\n  ") << "\n";
  }
}

const CLI::App& innermost_command(const CLI::App& app) {
  const CLI::App* command = &app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  return *command;
}

std::string see_help(const CLI::App& app) { return concat("see `", words_of(app), " --help`"); }

[[noreturn]] void refuse_command(const CLI::App& parent, const std::string& word) {
  const std::vector<std::string> names = command_names(parent);
  const std::optional<std::string> meant = likely_meant(word, names);
  throw InputError({.cause = concat("'", word, "' is not a command", parent.get_parent() ? "" : " or a file"),
                    .fix = meant ? concat("did you mean `", words_of(parent), " ", *meant, "`?")
                                 : concat("choose from ", join(names, ", "))});
}

void refuse_leftovers(const CLI::App& root) {
  const CLI::App& command = innermost_command(root);
  std::vector<std::string> leftovers = root.remaining(true);
  std::erase(leftovers, "--");
  if (leftovers.empty()) return;
  const auto option = std::ranges::find_if(leftovers, [](const std::string& word) { return word.starts_with('-'); });
  if (option != leftovers.end()) {
    std::vector<std::string> names;
    for (const CLI::Option* known : command.get_options()) names.push_back(known->get_name());
    const std::string name = option->substr(0, option->find('='));
    const std::optional<std::string> meant = likely_meant(name, names);
    throw InputError({words_of(command), concat("unknown option '", name, "'"),
                      meant ? concat("did you mean ", *meant, "?") : see_help(command)});
  }
  if (!subcommands_of(command).empty()) refuse_command(command, leftovers.front());
  throw InputError({words_of(command), concat("unexpected argument '", leftovers.front(), "'"),
                    concat("put a value that holds spaces in quotes, or ", see_help(command))});
}

void name_the_default_command(const CLI::App& root, std::vector<std::string>& arguments) {
  if (arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::string& first = arguments.front();
  if (root.get_subcommand_no_throw(first) != nullptr) return;
  if (first.starts_with('-') && root.get_option_no_throw(first) != nullptr) return;
  std::error_code ignored;
  if (first.find_first_of("./") == std::string::npos && !first.starts_with('-') &&
      !std::filesystem::exists(first, ignored)) {
    refuse_command(root, first);
  }
  arguments.insert(arguments.begin(), kDefaultCommand);
}

}  // namespace

Option Option::required() const { return Option(option_->required()); }

Option Option::one_of(const std::vector<std::string>& choices) const {
  return Option(option_->check([choices](const std::string& text) {
    return std::ranges::contains(choices, text) ? "" : concat("'", text, "' is not one of ", join(choices, ", "));
  }));
}

Command Command::subcommand(const CommandHelp& help) const {
  CLI::App* command = app_->add_subcommand(help.name, help.summary);
  program_->examples[command] = help.examples;
  return {program_, command};
}

void Command::keep(std::shared_ptr<void> state) const { program_->states.push_back(std::move(state)); }
void Command::before_run(std::function<void()> preparation) const {
  program_->preparations[app_].push_back(std::move(preparation));
}
void Command::on_run(std::function<ExitStatus()> action) const { program_->actions[app_] = std::move(action); }

void Command::flag(const std::string& names, bool& value, const std::string& help) const {
  app_->add_flag_callback(names, [&value] { value = true; }, help)->disable_flag_override();
}

Option Command::parsed_option(const std::string& names, const std::string& kind, const std::string& help,
                              const std::string& shown_default, const Parse& parse, bool repeats) const {
  const auto parse_each = [parse, where = names.substr(names.rfind(',') + 1)](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      if (text.empty()) throw InputError({where, "the value is empty"});
      if (text.starts_with("--")) throw InputError({where, concat("needs a value, but '", text, "' follows it")});
      parse(text, where);
    }
    return true;
  };
  CLI::Option* option = app_->add_option(names, CLI::callback_t(parse_each), help);
  option->type_name(kind)->default_str(shown_default);
  if (!option->get_positional()) {
    option->multi_option_policy(repeats ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
  } else if (repeats) {
    option->expected(1, -1)->allow_extra_args();
  }
  return Option(option);
}

Option Command::option(const std::string& names, const std::string& kind, std::string& value,
                       const std::string& help) const {
  return parsed_option(names, kind, help, value, [&value](const auto& text, const auto&) { value = text; });
}

Option Command::option(const std::string& names, const std::string& kind, std::vector<std::string>& values,
                       const std::string& help) const {
  return parsed_option(
      names, kind, help, "", [&values](const auto& text, const auto&) { values.push_back(text); }, true);
}

Option Command::option(const std::string& names, const std::string& kind, std::optional<double>& value,
                       const std::string& help) const {
  return parsed_option(names, kind, help, "",
                       [&value](const auto& text, const auto& where) { value = parse_amount(text, where); });
}

Option Command::option(const std::string& names, const std::string& kind, Seconds& value,
                       const std::string& help) const {
  return parsed_option(names, kind, help, concat(value.count(), "s"),
                       [&value](const auto& text, const auto& where) { value = parse_duration(text, where); });
}

Option Command::option(const std::string& names, const std::string& kind, std::optional<Seconds>& value,
                       const std::string& help) const {
  return parsed_option(names, kind, help, "",
                       [&value](const auto& text, const auto& where) { value = parse_duration(text, where); });
}

ExitStatus run_command_line(std::vector<std::string> arguments, const std::function<void(Command)>& add_commands) {
  Command::Program program;
  CLI::App root("Tilewright compiles an ONNX model into a native library, with kernels tuned for your machine.",
                kDefaultCommand);
  // Subcommands inherit both. Leftovers are allowed here so that they can be refused with a suggestion.
  root.allow_extras()->require_subcommand(0, 1);
  root.set_version_flag("--version", "tilewright " + tool_version(), "Print the version");
  add_commands({&program, &root});

  if (!arguments.empty()) name_the_default_command(root, arguments);
  std::ranges::reverse(arguments);  // CLI11 reads from the back.
  try {
    root.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print_help(program, innermost_command(root));
    return ExitStatus::kDone;
  } catch (const CLI::CallForVersion& version) {
    std::cout << version.what() << "\n";
    return ExitStatus::kDone;
  } catch (const CLI::ParseError& error) {
    refuse_leftovers(root);
    const CLI::App& command = innermost_command(root);
    throw InputError(
        {words_of(command), error.what(), concat("use `", usage_of(command), "`, or ", see_help(command))});
  }
  refuse_leftovers(root);

  const CLI::App& command = innermost_command(root);
  for (const std::function<void()>& prepare : program.preparations[&command]) prepare();
  if (program.actions.contains(&command)) return program.actions.at(&command)();
  throw InputError(
      {words_of(command),
       concat(&command == &root ? "a model or " : "", "a command is needed: ", join(command_names(command), ", ")),
       see_help(command)});
}

}  // namespace tilewright
