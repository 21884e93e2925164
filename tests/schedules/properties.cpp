#include "tests/schedules/properties.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "graph/narrow/channels.h"
#include "graph/passes/passes.h"
#include "graph/rewrites/layouts.h"
#include "graph/rewrites/sites.h"
#include "ir/rewrite.h"
#include "runtime/os/mapped_code.h"
#include "schedules/arithmetic/offers.h"
#include "schedules/space/space.h"
#include "schedules/templates/template.h"
#include "support/arithmetic.h"
#include "support/patterns.h"
#include "support/text.h"
#include "target/targets.h"
#include "tests/codegen/arm_runner.h"
#include "tests/codegen/tile_emulator.h"

namespace tilewright {
namespace {

constexpr std::array<std::int64_t, 9> kExtents{1, 2, 3, 5, 7, 8, 13, 19, 33};
constexpr int kSchedulesPerTask = 4;

// Integers wider than a byte are 0 or 1, so that they are valid indices too.
Array random_array(DType type, const Dims& dims, Rng& rng) {
  const Array array(type, dims);
  const double range = type == DType::kUInt8 || type == DType::kInt8 ? 256 : 2;
  const double least = is_float(type) ? -1 : (type == DType::kInt8 ? -128 : 0);
  for (std::int64_t i = 0; i < array.size(); ++i) array.set_real(i, least + range * rng.uniform());
  return array;
}

// An array that starts or ends at a page that cannot be read.
Array beside_guard_page(DType type, const Dims& dims, bool ends_there) {
  constexpr std::int64_t kPage = 4096;
  const std::int64_t bytes = element_count(dims) * bytes_of(type);
  if (bytes == 0) return {type, dims};
  const std::int64_t usable = round_up(bytes, kPage);
  auto* pages =
      static_cast<std::byte*>(mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, usable, PROT_READ | PROT_WRITE);
  return {type, dims, {pages + kPage + (ends_there ? usable - bytes : 0), [=](std::byte*) {
                         munmap(pages, usable + 2 * kPage);
                       }}};
}

// Every buffer, and each phase's scratch memory, starts or ends at such a page. The items run last to first.
Array run_between_guards(const Kernel& kernel, const CpuTarget& target, const std::array<CodeImage, 2>& images,
                         std::vector<Array> buffers, const Workload& at, Rng& rng) {
  const SizeValues sizes = at.size_values();
  const std::size_t output = buffers.size();
  for (const Buffer& buffer : std::span(kernel.buffers).subspan(output)) {
    const std::int64_t elements = buffer.role == BufferRole::kScratch ? 0 : evaluate_size(buffer.elements, sizes);
    buffers.push_back(beside_guard_page(buffer.type, {std::max<std::int64_t>(elements, 0)}, rng.chance(0.5)));
    if (buffer.role != BufferRole::kPacked) std::ranges::fill(buffers.back().bytes(), std::byte{0xff});
  }
  std::vector<void*> pointers;
  for (const Array& buffer : buffers) pointers.push_back(buffer.bytes().data());
  for (const auto& [phases, image] : std::views::zip(std::array{&kernel.prepare, &kernel.run}, images)) {
    const MappedCode code(image.bytes);
    for (const auto& [phase, entry] : std::views::zip(*phases, image.entries)) {
      const std::int64_t scratch_bytes = round_up(evaluate_size(phase.scratch_bytes, sizes), kCacheLineBytes);
      const Array scratch = beside_guard_page(DType::kUInt8, {scratch_bytes}, rng.chance(0.5));
      if (is_arm(target)) {
        run_on_arm(image, {entry, evaluate_size(phase.item_count(), sizes), at.sizes, scratch.bytes()}, buffers);
        continue;
      }
      for (std::int64_t end = evaluate_size(phase.item_count(), sizes); end > 0;) {
        const std::int64_t begin = rng.between(0, end - 1);
        EXPECT_EQ(
            code.entry(entry)(pointers.data(), at.sizes.data(), scratch.bytes().data(), begin, end, &math_table()),
            KernelStatus::kOk);
        end = begin;
      }
    }
  }
  return buffers[output];
}

std::int64_t stored_position(std::int64_t position, const Dims& dims, const Layout& layout) {
  Dims indices(dims.size());
  for (std::size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) indices[axis] = position % dims[axis];
  return layout.offset(indices, dims);
}

Array laid_out(const Array& array, const Layout& layout, Rng& rng) {
  const Array stored = beside_guard_page(array.type(), array.dims(), rng.chance(0.5));
  for (std::int64_t i = 0; i < array.size(); ++i)
    stored.set_real(stored_position(i, array.dims(), layout), array.real_at(i));
  return stored;
}

CpuTarget random_target(Rng& rng) {
  std::vector<CpuTarget> targets{host_target(host_cpu_name())};
  for (const std::string& name : preset_names()) {
    const std::optional<CpuTarget> preset = preset_target(name);
    if (preset && features_missing_on_host(*preset).empty()) targets.push_back(*preset);
  }
  CpuTarget target = rng.chance(0.4) ? targets.front() : rng.pick(targets);
  target.threads = static_cast<int>(rng.between(1, 4));
  return target;
}

SizeValues random_sizes(const SizeValues& least, Rng& rng) {
  SizeValues sizes;
  for (const auto& [name, value] : least) sizes[name] = std::max(value, rng.chance(0.1) ? 0 : rng.pick(kExtents));
  return sizes;
}

double largest_finite(const Array& array) {
  double largest = 1;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (std::isfinite(array.real_at(i))) largest = std::max(largest, std::abs(array.real_at(i)));
  }
  return largest;
}

// A task's operands, laid out for its kernel, and what the interpreter makes of them.
struct Sample {
  std::string name;
  std::vector<Array> stored;
  Array expected;
  std::vector<double> scales;  // For each element, what its error is measured by.
};

// Smooth data, then zeros and ones, sparse data, and outliers. Constants stay as they are.
std::vector<Sample> samples_for(const Workload& workload, Outliers outliers, Rng& rng) {
  constexpr double kHuge = -1e9;
  const Task& task = *workload.task;
  std::vector<Array> smooth;
  for (const TaskInput& input : task.inputs)
    smooth.push_back(random_array(input.type.element, evaluate_sizes(input.type.shape, workload.size_values()), rng));
  std::vector<Sample> samples;
  const auto add = [&](std::string name, const std::function<Array(const Array&, Rng&)>& vary) -> Sample& {
    Sample& sample = samples.emplace_back(std::move(name));
    std::vector<Array> inputs;
    for (const auto& [input, array, layout] : std::views::zip(task.inputs, smooth, workload.layouts)) {
      inputs.push_back(input.is_constant || array.type() != DType::kFloat32 ? array : vary(array, rng));
      sample.stored.push_back(laid_out(inputs.back(), layout, rng));
    }
    sample.expected = evaluate(task, inputs, workload.size_values());
    sample.scales.assign(sample.expected.size(), largest_finite(sample.expected));
    return sample;
  };
  const Sample plain = add("smooth data", [](const Array& x, Rng&) { return x; });
  const auto looks_up = [](const Stage& stage) { return stage.body->contains(Op::kChecked); };
  if (std::ranges::any_of(task.stages, looks_up)) return samples;  // Other data could put an index out of range.
  add("zeros and ones", as_zeros_and_ones);
  add("sparse data", made_sparse);
  if (!task.arithmetic->is_float32()) return samples;  // An outlier coarsens its whole row.
  // What an outlier would make of an integer is not specified.
  if (!is_float(plain.expected.type())) return samples;
  for (const double outlier : {kHuge, rng.pick(std::array<double, 2>{NAN, INFINITY})}) {
    if (outliers == Outliers::kFinite && outlier != kHuge) break;
    Sample& sample =
        add(concat("an outlier of ", outlier), [&](const Array& x, Rng&) { return with_outlier(x, outlier, rng); });
    for (const auto& [i, scale] : std::views::enumerate(sample.scales)) {
      const bool is_reached = sample.expected.real_at(i) != plain.expected.real_at(i);
      scale = is_reached ? std::max(scale, outlier == kHuge ? -kHuge : 0) : plain.scales[i];
    }
  }
  return samples;
}

void expect_close(const Array& actual, const Sample& sample, const Layout& layout, double tolerance) {
  for (const auto& [i, scale] : std::views::enumerate(sample.scales)) {
    const double got = actual.real_at(stored_position(i, sample.expected.dims(), layout));
    const double wanted = sample.expected.real_at(i);
    ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted)) || std::abs(got - wanted) <= tolerance * scale)
        << "with " << sample.name << ", element " << i << " is " << got << ", not " << wanted;
  }
}

// With a `form`, only schedules of that form. Returns whether the task has any.
Graph optimised_with(const std::string& rewrite, const Graph& written) {
  Graph usual = optimise(written);
  if (rewrite.empty()) return usual;
  PassOptions options;
  for (const Rewrite& decision : usual.decisions) {
    if (decision.name == rewrite) options.rewrites.insert({rewrite, decision.site, "on"});
  }
  return optimise(written, options);
}

bool check_task(const Step& step, const std::vector<Layout>& layouts, const SizeValues& least, const CpuTarget& target,
                const std::optional<std::string>& form, Rng& rng, Outliers outliers = Outliers::kAny) {
  Workload tuned = workload_of(step, layouts, random_sizes(least, rng));
  tuned.may_mix = true;  // A short filter of random weights may happen to have one sign.
  // The kernel runs at other sizes than it was scheduled for.
  const Workload actual = workload_of(step, layouts, random_sizes(least, rng));
  const std::vector<Sample> samples = samples_for(actual, outliers, rng);

  Rng guard_rng = rng;
  const Space space(tuned, target);
  Schedule schedule = form ? Schedule{*form} : space.default_schedule();
  if (form && space.objection(schedule)) return false;
  for (int i = 0; i < kSchedulesPerTask && !testing::Test::HasFailure(); ++i) {
    for (int turn = 0; form && turn < 12; ++turn) schedule = space.mutate(schedule, rng);
    SCOPED_TRACE(concat(*tuned.task, tuned.id(), " at ", join(actual.sizes, ","), " on ", Target(target)->describe(),
                        " with ", to_text(schedule)));
    EXPECT_EQ(space.objection(schedule), std::nullopt);
    EXPECT_EQ(space.features(schedule).size(), Space::feature_names().size());
    const Kernel kernel = space.lower(schedule);
    verify(kernel);
    const std::array images{compile_image(kernel, kernel.prepare, target), compile_image(kernel, kernel.run, target)};
    if (i == 0 && least.empty() && tuned.task->arithmetic->uses_tile_registers) {
      EXPECT_TRUE(images[1].features.front().starts_with("amx")) << "the default falls back on vectors";
    }
    for (const Sample& sample : samples | std::views::take(is_arm(target) ? 1 : samples.size())) {
      const double tolerance = std::max(space.tolerance(schedule), tuned.task->arithmetic->tolerance);
      expect_close(run_between_guards(kernel, target, images, sample.stored, actual, guard_rng), sample,
                   tuned.layouts.back(), is_float(sample.expected.type()) ? tolerance : 0);
    }
    if (!form) schedule = space.mutate(space.cross(space.sample(rng), schedule, rng), rng);
  }
  return true;
}

// Gives each layer one of the arithmetics that the target offers it. Bytes get statistics with outlying channels.
Graph randomly_narrowed(Graph graph, const std::vector<Layout>& layouts, const SizeValues& least,
                        const CpuTarget& target, bool is_emulated, Rng& rng) {
  name_sites(graph);
  LayerArithmetics layers;
  for (const Step& step : graph.main.steps) {
    Workload workload = workload_of(step, layouts, random_sizes(least, rng));
    workload.may_mix = true;
    std::vector<const Arithmetic*> offers = arithmetics_for(workload, target);
    // An emulated CPU is slow, so it tries only what no other has.
    std::erase_if(offers, [&](const Arithmetic* offer) {
      return is_arm(target) ? !offer->narrows_factors() : is_emulated && !offer->uses_tile_registers;
    });
    if (offers.empty()) continue;
    LayerArithmetic& layer = layers[graph[step.outputs[0]].site] = {std::string(rng.pick(offers)->name)};
    const std::optional<Stage> inputs = weighted_inputs(*workload.task);
    if (layer.arithmetic != "int8" || !inputs) continue;
    for (std::int64_t channel = 0; channel < inputs->shape.back()->integer; ++channel) {
      layer.channels.means.push_back(static_cast<float>(rng.uniform()));
      layer.channels.peaks.push_back(rng.chance(0.05) ? 30 : 1);
    }
  }
  return narrowed(std::move(graph), layers);
}

// Returns how many tasks it has checked.
int check_arithmetics(const Graph& graph, std::vector<Layout> layouts, const SizeValues& least, const CpuTarget& target,
                      bool is_emulated, Rng& rng) {
  const Graph narrow = randomly_narrowed(graph, layouts, least, target, is_emulated, rng);
  layouts.resize(narrow.tensors.size());
  return static_cast<int>(std::ranges::count_if(narrow.main.steps, [&](const Step& step) {
    const bool is_narrow = !std::get<RunTask>(step.action).task->arithmetic->is_float32();
    return is_narrow && narrow[step.outputs[0]].name != "image" && check_task(step, layouts, least, target, {}, rng);
  }));
}

}  // namespace

Expr Model::extent(std::int64_t least) {
  if (!is_dynamic_) return std::max(least, rng.pick(kExtents));
  const std::string name = concat("n", least_sizes.size());
  least_sizes[name] = least == 1 ? 0 : least;
  return size_symbol(name);
}

Tensor Model::weights(const Dims& dims, DType type) { return constant(random_array(type, dims, rng)); }

Tensor Model::image(const Expr& batch, std::int64_t channels, const Expr& height, const Expr& width, DType type) {
  const Tensor x = input({batch, 2, height, width});
  const Tensor w = weights({channels, 2});
  const Expr c = axis("c", 2);
  const Tensor y = compute({batch, channels, height, width}, [&](const Exprs& i) {
    return cast(type, sum({c}, x({i[0], c, i[2], i[3]}) * w({i[1], c})));
  });
  graph()[y.id].name = "image";
  return y;
}

std::optional<CpuTarget> target_with_tiles() {
  CpuTarget target = preset_target("x86-64-v4").value();
  target.features.insert(target.features.end(), {"avx512bf16", "avx512vnni"});
  std::ranges::sort(target.features);
  if (!features_missing_on_host(target).empty()) return std::nullopt;
  target.features.insert(target.features.begin(), {"amx-bf16", "amx-int8"});
  target.threads = 2;
  TileEmulator::install();
  return target;
}

Array run_anywhere(const Kernel& kernel, const CpuTarget& target, const std::vector<Array>& inputs,
                   const Workload& at) {
  Rng rng(1);
  const std::array images{compile_image(kernel, kernel.prepare, target), compile_image(kernel, kernel.run, target)};
  return run_between_guards(kernel, target, images, inputs, at, rng);
}

void expect_schedules_match_reference(int models, const ModelWriter& write, const std::optional<std::string>& form,
                                      Outliers outliers) {
  // For a long run by hand.
  const char* factor = std::getenv("TILEWRIGHT_TEST_FACTOR");
  models *= factor == nullptr ? 1 : std::stoi(factor);
  int checked = 0;
  for (int seed = 0; seed < models && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Rng rng(seed);
    Model model(rng, seed % 3 == 2);
    const Tensor output = write(model);
    const SizeValues least = model.least_sizes;
    const std::string rewrite = model.rewrite_everywhere;
    const Graph graph = optimised_with(rewrite, std::move(model).finish({output}));
    CpuTarget target = random_target(rng);
    if (form) target.cpu = kCpuWithEveryForm;
    std::vector<Layout> layouts = assign_layouts(graph, rng.pick(kLayoutPolicies), target.vector_bytes);
    // Inside a model, the last task's output would have a layout too.
    if (const auto last =
            std::ranges::find_if(layouts, [](const Layout& l) { return l.inner_axis == 1 && l.block == 0; });
        last != layouts.end() && output.rank() == 4 && rng.chance(0.7)) {
      layouts[output.id] = *last;
    }
    if (arm_runner() != nullptr) {
      const CpuTarget arm = preset_target("neoverse-v1").value();
      if (rewrite.empty()) checked += check_arithmetics(graph, layouts, least, arm, true, rng);
      for (const Step& step : graph.main.steps) {
        const Context context(workload_of(step, layouts, least), arm);
        if (template_for(context) && check_task(step, layouts, least, arm, {}, rng)) ++checked;
      }
      continue;
    }
    if (!rewrite.empty() &&
        std::ranges::none_of(graph.decisions, [&](const Rewrite& made) { return made.name == rewrite; }))
      continue;
    for (const Step& step : graph.main.steps) {
      if (graph[step.outputs[0]].name != "image" && check_task(step, layouts, least, target, form, rng, outliers))
        ++checked;
    }
    if (form || !rewrite.empty()) continue;
    check_arithmetics(graph, layouts, least, target, false, rng);
    if (const auto with_tiles = target_with_tiles()) check_arithmetics(graph, layouts, least, *with_tiles, true, rng);
  }
  EXPECT_GE(checked, models / 4);
}

}  // namespace tilewright
