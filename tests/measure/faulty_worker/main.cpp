// A worker for tests. With an argument N, it spoils the candidates whose fingerprints leave 0, 1 or 2 when divided by
// N: they crash, hang or write nothing. Without one it is sound.
#include <unistd.h>

#include <string>

#include "measure/worker/serve.h"

int main(int argc, char** argv) {
  using tilewright::Request;
  tilewright::serve([&](Request& request) {
    if (argc < 2 || request.candidate.id == request.reference.id) return;
    const std::uint64_t lot = request.candidate.id % std::stoull(argv[1]);
    if (lot == 0) request.candidate.run.phases.front().offset = std::uint64_t{1} << 62;
    if (lot == 1) pause();
    if (lot == 2) request.candidate.run.phases.clear();
  });
}
