// Links an object with ORC, and copies the result out as an image that can run in another process.
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <algorithm>
#include <cstring>

#include "codegen/codegen.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace orc = llvm::orc;
namespace jitlink = llvm::jitlink;

constexpr std::uint64_t kPageBytes = 4096;

// Copies the linked code and constants. They lie in one block of memory and use only relative addresses.
class ImageRecorder : public orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(orc::MaterializationResponsibility& /*unused*/, jitlink::LinkGraph& /*unused*/,
                        jitlink::PassConfiguration& config) override {
    config.PostFixupPasses.emplace_back([this](jitlink::LinkGraph& graph) {
      record(graph);
      return llvm::Error::success();
    });
  }
  llvm::Error notifyFailed(orc::MaterializationResponsibility& /*unused*/) override { return llvm::Error::success(); }
  llvm::Error notifyRemovingResources(orc::JITDylib& /*unused*/, orc::ResourceKey /*unused*/) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib& /*unused*/, orc::ResourceKey /*unused*/,
                                   orc::ResourceKey /*unused*/) override {}

  std::uint64_t base = UINT64_MAX;
  std::vector<std::byte> bytes;

 private:
  void record(jitlink::LinkGraph& graph) {
    std::vector<const jitlink::Block*> blocks;
    for (const jitlink::Block* block : graph.blocks()) {
      if (block->getSection().getMemLifetime() != orc::MemLifetime::Standard || block->getSize() == 0) continue;
      blocks.push_back(block);
      base = std::min(base, block->getAddress().getValue() / kPageBytes * kPageBytes);
    }
    for (const jitlink::Block* block : blocks) {
      const std::uint64_t offset = block->getAddress().getValue() - base;
      bytes.resize(std::max<std::size_t>(bytes.size(), offset + block->getSize()));
      if (!block->isZeroFill()) std::memcpy(&bytes[offset], block->getContent().data(), block->getSize());
    }
  }
};

}  // namespace

CodeImage compile_image(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  if (phases.empty()) return {};
  const std::string object = compile_object(kernel, phases, target);

  std::string errors;
  const auto note = [&](llvm::Error error) { errors += llvm::toString(std::move(error)); };
  orc::ExecutionSession session(
      llvm::cantFail(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>())));
  session.setErrorReporter(note);
  orc::ObjectLinkingLayer linker(session);
  const auto recorder = std::make_shared<ImageRecorder>();
  linker.addPlugin(recorder);
  orc::JITDylib& library = session.createBareJITDylib("kernel");
  note(linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));

  CodeImage image{.features = features_needed(phases, target)};
  for (std::size_t i = 0; i < phases.size(); ++i) {
    auto entry =
        session.lookup({{&library, orc::JITDylibLookupFlags::MatchAllSymbols}}, session.intern(concat("phase_", i)));
    if (entry) image.entries.push_back(entry->getAddress().getValue() - recorder->base);
    note(entry.takeError());
  }
  note(session.endSession());
  check(errors.empty(), errors);
  image.bytes = std::move(recorder->bytes);
  return image;
}

}  // namespace tilewright
