#include "ir/interpreter.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>
#include <thread>

#include "ir/interpreter_program.h"
#include "support/error.h"

namespace tilewright {
namespace {

constexpr int kBatch = StageProgram::kBatch;

// About a millisecond of work, which pays for starting a thread.
constexpr double kTermsPerThread = 2e5;

int threads_for(const Stage& stage, const SizeValues& sizes, std::int64_t elements) {
  auto terms = static_cast<double>(elements);
  for (const Expr& reduction : collect(stage.body, Op::kReduce)) {
    for (const Expr& axis : std::span(reduction->operands).subspan(1)) {
      terms *= static_cast<double>(evaluate_size(extent_of(axis), sizes));
    }
  }
  const auto cores = static_cast<double>(std::thread::hardware_concurrency());
  return std::max(1, static_cast<int>(std::min(cores, terms / kTermsPerThread)));
}

// A stage whose elements are computed when they are first asked for.
class LazyStage {
 public:
  LazyStage(const Stage& stage, const SizeValues& sizes, const std::function<LoadSource(int id)>& sources)
      : program_(stage, sizes, sources),
        data_(stage.body.type(), evaluate_sizes(stage.shape, sizes)),
        is_known_(data_.size()) {}

  LoadSource as_source() {
    if (data_.type() != DType::kString) return {data_, [this](auto positions) { demand(positions); }};
    // Strings are evaluated eagerly, since a reader interns all of a tensor's strings before it starts.
    std::vector<std::int64_t> all(data_.size());
    std::ranges::iota(all, 0);
    demand(all);
    return {data_};
  }

 private:
  void demand(std::span<const std::int64_t> positions) {
    std::vector<std::int64_t> missing;
    for (const std::int64_t position : positions) {
      if (!is_known_[position]) missing.push_back(position);
      is_known_[position] = true;
    }
    for (std::size_t first = 0; first < missing.size(); first += kBatch) {
      const int count = static_cast<int>(std::min<std::size_t>(kBatch, missing.size() - first));
      program_.run(std::span(missing).subspan(first, count));
      for (int lane = 0; lane < count; ++lane) program_.store(lane, 1, data_, missing[first + lane]);
    }
  }

  StageProgram program_;
  Array data_;
  std::vector<bool> is_known_;
};

}  // namespace

Array evaluate(const Stage& stage, const TensorLookup& tensors, const SizeValues& sizes) {
  Array output(stage.body.type(), evaluate_sizes(stage.shape, sizes));
  const std::int64_t elements = output.size();
  if (elements == 0) return output;

  std::deque<StageProgram> programs;
  for (int left = threads_for(stage, sizes, elements); left > 0; --left) {
    programs.emplace_back(stage, sizes, [&](int id) { return LoadSource{tensors(id)}; });
  }
  std::atomic<std::int64_t> next = 0;
  const auto work = [&](StageProgram& program) {
    std::array<std::int64_t, kBatch> positions{};
    for (auto first = next.fetch_add(kBatch); first < elements; first = next.fetch_add(kBatch)) {
      const int count = static_cast<int>(std::min<std::int64_t>(kBatch, elements - first));
      std::ranges::iota(positions, first);
      program.run(std::span(positions).first(count));
      program.store(0, count, output, first);
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t k = 1; k < programs.size(); ++k) {
    helpers.push_back(std::async(std::launch::async, work, std::ref(programs[k])));
  }
  work(programs.front());
  for (std::future<void>& helper : helpers) helper.get();
  return output;
}

Array evaluate_elements(std::span<const Stage> stages, std::span<const Array> inputs, const SizeValues& sizes,
                        std::span<const std::int64_t> positions) {
  std::deque<LazyStage> earlier;
  const auto sources = [&](std::size_t id) {
    return id < inputs.size() ? LoadSource{inputs[id]} : earlier.at(id - inputs.size()).as_source();
  };
  for (const Stage& stage : stages.first(stages.size() - 1)) earlier.emplace_back(stage, sizes, sources);

  const Stage& last = stages.back();
  const std::int64_t elements = element_count(evaluate_sizes(last.shape, sizes));
  check(std::ranges::all_of(positions, [&](auto position) { return position >= 0 && position < elements; }),
        "the chosen elements are inside the output");
  StageProgram program(last, sizes, sources);
  Array output(last.body.type(), {std::ssize(positions)});
  for (std::int64_t first = 0; first < output.size(); first += kBatch) {
    const int count = static_cast<int>(std::min<std::int64_t>(kBatch, output.size() - first));
    program.run(positions.subspan(first, count));
    program.store(0, count, output, first);
  }
  return output;
}

}  // namespace tilewright
