// Compiling and linking: what is dumped, and what a program that hosts the compiler can rely on.
#include "link/link.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>

#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "link/model_object.h"
#include "link/programs.h"
#include "runtime/os/cpu_features.h"
#include "support/files.h"
#include "support/hash.h"
#include "target/targets.h"
#include "tests/link/default_schedules.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Three steps, of which the last two are equal: a product of bytes, and two squarings.
Graph small_graph() {
  GraphBuilder builder;
  builder.set_origin({"product", "MatMul"});
  const Tensor x = builder.parameter({DType::kUInt8, {4, 64}});
  const Tensor w = builder.constant(Array::of(DType::kInt8, {64, 32}, std::vector<std::int8_t>(2048, 3)));
  const Expr k = axis("r0", 64);
  Tensor y = builder.compute({4, 32}, [&](const Exprs& i) {
    return sum({k}, cast(DType::kInt32, x({i[0], k})) * cast(DType::kInt32, w({k, i[1]})));
  });
  builder.set_origin({"square", "Mul"});
  for (int times = 0; times < 2; ++times) y = builder.compute(y.shape, [&](const Exprs& i) { return y(i) * y(i); });
  Graph graph = std::move(builder).finish({y});
  graph.input_names = {"x"};
  graph.output_names = {"y"};
  return optimise(graph, {.simplify_and_fuse = false});
}

class LinkTest : public testing::Test {
 protected:
  CompiledModel compile() const { return compile_model(with_default_schedules(graph, target), target, {"model"}); }

  std::string shared_library() const {
    const File file = File::in_memory();
    link_shared_library(compile(), file);
    return file.read(file.size());
  }

  const Graph graph = small_graph();
  CpuTarget target = preset_target("x86-64-v3").value();
};

TEST_F(LinkTest, EachDistinctKernelDumpsItsLoopsItsIrAndItsAssembly) {
  const fs::path folder = fs::path(testing::TempDir()) / concat("dump-", ::getpid());
  fs::create_directory(folder);
  ScheduledGraph scheduled = with_default_schedules(graph, target);
  scheduled.dump_folder = folder;
  compile_model(scheduled, target, {"model"});
  std::map<std::string, std::string> files;
  for (const fs::path& path : fs::directory_iterator(folder)) files[path.filename()] = map_file(path).text();
  fs::remove_all(folder);

  EXPECT_EQ(files.size(), 6);
  const WorkloadUse product = list_workloads(graph, scheduled.layouts, scheduled.typical).front();
  const Kernel kernel = scheduled.lower(product.workload);
  EXPECT_THAT(files["kernel0_MatMul_4x32.loops"],
              AllOf(testing::StartsWith("# MatMul 4x32\n"), HasSubstr(product.workload.id()),
                    HasSubstr(to_hex(fingerprint(kernel))), testing::EndsWith(concat(kernel))));
  EXPECT_THAT(files["kernel1_Mul_4x32.ll"], AllOf(HasSubstr("@phase_0("), HasSubstr("mul <8 x i32>")));
  EXPECT_THAT(files["kernel1_Mul_4x32.s"], HasSubstr("vpmulld"));
}

TEST_F(LinkTest, ALibraryAsksOnlyForFeaturesThatItCanDetect) {
  CpuTarget arm = preset_target("cortex-a76").value();
  arm.features.clear();
  target.features.clear();
  for (const CpuFeature& feature : kArmFeatures) arm.features.emplace_back(feature.name);
  for (const CpuFeature& feature : kX86Features) target.features.emplace_back(feature.name);
  for (const CpuTarget& each : {CpuTarget(target), arm}) {
    target = each;
    const MappedFile object = map_file(compile().object.proc_path());
    const ModelSections sections = find_model_sections({object.data.get(), object.size}).value();
    EXPECT_THAT(program_of(bytecode::decode_variants(sections.bytecode.data()).front()).about.cpu_features,
                AllOf(testing::Not(testing::IsEmpty()), testing::IsSubsetOf(each.features)));
    // LLVM knows both names, each for one architecture.
    for (const char* other : {"sse4a", "sm4"}) {
      target.features = each.features;
      target.features.emplace_back(other);
      EXPECT_THAT([&] { compile(); }, ThrowsMessage<InputError>(HasSubstr(concat("unknown feature '", other, "'"))));
    }
  }
}

TEST_F(LinkTest, ACpuThatLlvmDoesNotKnowIsAnError) {
  target.cpu = "pentium9";
  EXPECT_THAT([&] { compile(); }, ThrowsMessage<InputError>(HasSubstr("'pentium9': LLVM does not know")));
}

TEST_F(LinkTest, AFatalErrorOfLlvmIsAnException) {
  const std::string before = shared_library();
  // The kernel has 512-bit dot products, but LLVM is told to use 128-bit registers.
  CpuTarget wide = preset_target("x86-64-v4").value();
  wide.features.emplace_back("avx512vnni");
  CpuTarget narrow = wide;
  narrow.vector_bytes = 16;
  // In a process of its own, because LLVM is built without exceptions and leaks what its frames held.
  const auto fail_then_build = [&] {
    try {
      compile_model(with_default_schedules(graph, wide), narrow, {"model"});
    } catch (const InternalError& error) {
      std::cerr << error.what();
    }
    ::_exit(shared_library() == before ? 0 : 1);
  };
  EXPECT_EXIT(fail_then_build(), testing::ExitedWithCode(0), "LLVM: ");
}

TEST_F(LinkTest, AHostMayIgnoreItsChildren) {
  const std::string expected = shared_library();
  const auto handler = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(shared_library(), expected);
  EXPECT_THAT([] { run_program({"/bin/sh", "-c", "exit 3"}, {}, File::in_memory()); },
              ThrowsMessage<InternalError>(HasSubstr("status 3")));
  std::signal(SIGCHLD, handler);
}

TEST_F(LinkTest, AHostMayHaveNoStandardStreams) {
  const std::string expected = shared_library();
  const auto build_without_streams = [&] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::close(stream);
    ::_exit(shared_library() == expected ? 0 : 1);
  };
  EXPECT_EXIT(build_without_streams(), testing::ExitedWithCode(0), "");
}

TEST(Programs, InheritNoneOfTheHostsDescriptors) {
  const int low = ::open("/dev/null", O_RDONLY);
  const int high = ::fcntl(low, F_DUPFD, 200);
  const File output = File::in_memory();
  run_program({"/bin/ls", "-l", "/proc/self/fd"}, {}, output);
  for (const int descriptor : {low, high}) {
    EXPECT_THAT(output.read(output.size()),
                AllOf(HasSubstr(" 1 -> "), testing::Not(HasSubstr(concat(" ", descriptor, " -> /dev/null")))));
    ::close(descriptor);
  }
}

}  // namespace
}  // namespace tilewright
