// A worker for tests and benchmarks, which is sound unless these say otherwise:
//   spoil=N     The candidates whose fingerprints leave 0, 1 or 2 when divided by N crash, hang or write nothing.
//   vanish=N    It dies without a word at those that leave 0.
//   board=S     It claims a machine of its own, and takes S seconds for a trial.
//   cpu=NAME, version=TEXT, little=N    What it announces.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <map>
#include <span>
#include <string>
#include <thread>

#include "measure/worker/serve.h"

int main(int argc, char** argv) {
  std::map<std::string, std::string> given;
  for (const std::string word : std::span(argv, argc).subspan(1))
    given[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);

  const auto on_hello = [&](tilewright::Hello& hello) {
    if (given.contains("board")) hello.boot = std::to_string(getpid());
    if (given.contains("version")) hello.version = given["version"];
    if (given.contains("little")) hello.little_cores = std::stoi(given["little"]);
  };
  const auto on_request = [&](tilewright::Request& request) {
    if (given.contains("board")) std::this_thread::sleep_for(std::chrono::duration<double>(std::stod(given["board"])));
    if (request.candidate.id == request.reference.id) return;
    if (given.contains("vanish") && request.candidate.id % std::stoull(given["vanish"]) == 0) raise(SIGKILL);
    if (!given.contains("spoil")) return;
    const std::uint64_t lot = request.candidate.id % std::stoull(given["spoil"]);
    if (lot == 0) request.candidate.run.phases.front().offset = std::uint64_t{1} << 62;
    if (lot == 1) pause();
    if (lot == 2) request.candidate.run.phases.clear();
  };
  tilewright::serve(given.contains("cpu") ? given["cpu"] : "x86-64", {on_hello, on_request});
}
