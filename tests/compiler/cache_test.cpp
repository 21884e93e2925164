// The build cache from C++. tests/python/test_cache.py has the cases that need other processes or mounts.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "compiler/cache/key.h"
#include "compiler/cache/store.h"
#include "support/files.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::string bytes_of(const std::string& path) { return std::string(map_file(path).text()); }

class CacheTest : public testing::Test {
 protected:
  CacheTest() { fs::create_directories(folder); }
  ~CacheTest() override { fs::remove_all(folder); }

  // Each build notes that an accelerator's option has no effect, which lets them be counted.
  std::string cached_bytes() {
    std::string bytes;
    Compiler(EXAMPLE_MODEL, {.accelerator = {.requantise = true}, .on_note = [&](const Message&) { ++builds; }})
        .with_cached_build([&](const std::string& path) { bytes = bytes_of(path); }, {.folder = cache});
    return bytes;
  }

  // Each stands for a library of 100 bytes.
  std::string store(std::uint64_t key, std::int64_t limit) const {
    CacheSlot slot(cache, key);
    if (const std::optional<std::string> found = slot.find_or_claim()) return *found;
    const File library = File::in_memory();
    library.append(std::string(100, static_cast<char>(key)));
    return slot.store(library, limit);
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> files(fs::directory_iterator(cache), {});
    std::erase_if(files, [](const fs::path& file) { return file.extension() != ".so"; });
    std::ranges::sort(files);
    return files;
  }

  const fs::path folder = concat(testing::TempDir(), "cache_test_", getpid());
  const fs::path cache = folder / "deep/cache";
  std::atomic<int> builds = 0;
};

TEST_F(CacheTest, ThreadsShareOneBuildWhichIsThePlainOne) {
  std::vector<std::string> results(4);
  {
    std::vector<std::jthread> threads;
    for (std::string& result : results) threads.emplace_back([&] { result = cached_bytes(); });
  }
  results.push_back(cached_bytes());
  EXPECT_EQ(builds, 1);
  Compiler(EXAMPLE_MODEL).build(folder / "model.so");
  for (const std::string& result : results) EXPECT_TRUE(result == bytes_of(folder / "model.so"));
  EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
}

TEST_F(CacheTest, ADamagedEntryIsBuiltAgain) {
  const std::string whole = cached_bytes();
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
    std::ofstream(entries().at(0)) << damaged;
    builds = 0;
    EXPECT_TRUE(cached_bytes() == whole);
    EXPECT_TRUE(cached_bytes() == whole);
    EXPECT_EQ(builds, 1);
  }
  EXPECT_EQ(entries().size(), 1U);
}

TEST_F(CacheTest, TheLeastRecentlyUsedGoesFirstUnlessItIsBeingLoaded) {
  const std::string first = store(10, 300);
  const std::string second = store(20, 300);
  const std::string third = store(30, 300);
  write_file(cache / "notes.txt", std::string(1000, 'x'));
  for (int age = 3; const std::string& entry : {first, second, third})
    fs::last_write_time(entry, fs::file_time_type::clock::now() - std::chrono::hours(age--));
  store(10, 300);
  const std::string fourth = store(40, 300);
  EXPECT_THAT(entries(), ElementsAre(first, third, fourth));

  CacheSlot reader(cache, 30);
  ASSERT_EQ(reader.find_or_claim(), third);
  const std::string fifth = store(50, 100);
  EXPECT_THAT(entries(), ElementsAre(third, fifth));
  EXPECT_TRUE(fs::exists(cache / "notes.txt"));
}

TEST_F(CacheTest, BuildsOutsideTheCacheAreNotTakenForOneAnother) {
  fs::create_directories(cache);
  fs::permissions(cache, fs::perms::all);
  std::string notes;
  std::set<void*> handles;
  for (const int threads : {1, 2}) {
    Compiler(EXAMPLE_MODEL,
             {.machine = {.threads = threads}, .on_note = [&](const Message& note) { notes += note.text(); }})
        .with_cached_build([&](const std::string& path) { handles.insert(dlopen(path.c_str(), RTLD_NOW)); },
                           {.folder = cache});
  }
  EXPECT_THAT(notes, HasSubstr("other users can write to the folder"));
  EXPECT_TRUE(fs::is_empty(cache));
  ASSERT_THAT(handles, ElementsAre(testing::NotNull(), testing::NotNull()));
  for (void* handle : handles) dlclose(handle);
}

TEST_F(CacheTest, TheKeyFollowsEveryOptionAndTheFilesThatItNames) {
  const auto key_of = [](const CompilerOptions& options, bool require_tuned = false) {
    return build_key(Compiler(EXAMPLE_MODEL, options).compilation(), require_tuned);
  };
  const fs::path file = folder / "samples/0/input_0.pb";
  fs::create_directories(file.parent_path());
  const std::vector<CompilerOptions> with_files{{.model = {.inputs = file}},
                                                {.model = {.inputs = file.parent_path()}},
                                                {.accelerator = {.scales = file}},
                                                {.calibrate = folder / "samples"},
                                                {.log = file}};
  std::vector<std::uint64_t> keys{key_of({}),
                                  key_of({}, true),
                                  key_of({.model = {.input_shapes = {{"x", {1}}}}}),
                                  key_of({.model = {.dims = {{"x", 1}}}}),
                                  key_of({.model = {.opt_shapes = {{{"x", {1}}}}}}),
                                  key_of({.model = {.freeze_initializers = true}}),
                                  key_of({.model = {.no_graph_passes = true}}),
                                  key_of({.model = {.exact = true}}),
                                  key_of({.model = {.opt_dims = {{"x", 1}}}}),
                                  key_of({.machine = {.target = "x86-64-v2"}}),
                                  key_of({.machine = {.threads = 77}}),
                                  key_of({.budget = ErrorBudget{0.1}}),
                                  key_of({.budget = ErrorBudget{0.2}}),
                                  key_of({.budget = ErrorBudget{0.1, Metric::kCosine}}),
                                  key_of({.seed = 1})};
  for (const char* contents : {"one", "two"}) {
    write_file(file, contents);
    for (const CompilerOptions& options : with_files) keys.push_back(key_of(options));
  }
  EXPECT_EQ(std::set(std::from_range, keys).size(), keys.size());
  EXPECT_EQ(build_key(Compiler::from_bytes(bytes_of(EXAMPLE_MODEL)).compilation(), false), keys.front());
}

}  // namespace
}  // namespace tilewright
