#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <filesystem>
#include <string>

#include "frontend/onnx/import.h"
#include "support/error.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// `text` is a graph and its functions, in ONNX's textual syntax.
ModelSource model_of(const std::string& text, int opset = 18) {
  const std::string whole = concat(R"(<ir_version: 8, opset_import: ["": )", opset, R"(, "my": 1]> )", text);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, whole.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return ModelSource::from_bytes(proto.SerializeAsString(), "model", "");
}

// For each node, "yes" or the reason.
std::vector<std::string> answers(const ModelSource& source, const ImportOptions& options = {}) {
  std::vector<std::string> found;
  for (const NodeSupport& node : node_support(source, options)) {
    EXPECT_EQ(node.is_supported, node.reason.empty());
    found.push_back(node.is_supported ? "yes" : node.reason.text());
  }
  return found;
}

TEST(NodeSupport, ListsNodesInTheOrderOfTheFile) {
  const std::vector<NodeSupport> nodes = node_support(model_of(R"(g (float[2] x) => (float[2] y) {
    [last] y = my.Magic(a)
    a = Relu(x)
  })"));
  ASSERT_EQ(nodes.size(), 2);
  EXPECT_THAT(nodes[0], testing::FieldsAre("last", "Magic", "my", false, "the operator Magic is not supported"));
  EXPECT_THAT(nodes[1], testing::FieldsAre("a", "Relu", "ai.onnx", true, Message()));
}

TEST(NodeSupport, JudgesAttributesAndTypes) {
  EXPECT_THAT(answers(model_of(R"(g (float[2] x, bool[2] b, complex64[2] z) => (float[2] y) <complex64[1] w = {1, 2}> {
    y = Relu(x)
    p = Relu<slope = 2.0>(x)
    q = Relu(b)
    r = Identity(z)
    s = Identity(w)
    t = Constant<value = complex64[1] {1, 2}>()
  })")),
              ElementsAre("yes", HasSubstr("attribute 'slope'"), HasSubstr("is bool"), HasSubstr("input 'z'"),
                          HasSubstr("complex"), HasSubstr("complex")));
}

TEST(NodeSupport, JudgesTheOpset) {
  const std::string graph = "g (int32[2] x) => (int32[2] y) { y = Relu(x) }";
  EXPECT_THAT(answers(model_of(graph, 13)), ElementsAre(HasSubstr("at opset 13")));
  EXPECT_THAT(answers(model_of(graph, 14)), ElementsAre("yes"));
  EXPECT_THAT(answers(model_of(graph, 999)), ElementsAre(HasSubstr("uses opset 999")));
}

TEST(NodeSupport, JudgesLaterNodesByDeclaredTypes) {
  EXPECT_THAT(answers(model_of(R"(g (float[n,3] x, float[4,4] w) => (float[n,3] y) <float[n,3] a> {
    a = my.Magic(x)
    y = Add(a, x)
    z = MatMul(a, w)
  })")),
              ElementsAre(HasSubstr("Magic"), "yes", HasSubstr("float32[4,4]")));
}

TEST(NodeSupport, JudgesLaterNodesByInferredTypes) {
  EXPECT_THAT(answers(model_of(R"(g (float[2] x) => (float[2] y) {
    a = Relu<slope = 2.0>(x)
    y = Neg(a)
    z = Not(a)
  })")),
              ElementsAre(HasSubstr("slope"), "yes", HasSubstr("is float32")));
}

TEST(NodeSupport, SaysWhenATypeIsUnknownAndRecoversAtTheNextKnownOne) {
  EXPECT_THAT(answers(model_of(R"(g (float[2] x) => (float[2] y) <float[2] b> {
    a = my.Magic(x)
    b = Relu(a)
    y = Neg(b)
  })")),
              ElementsAre(HasSubstr("Magic"), AllOf(HasSubstr("reads 'a'"), HasSubstr("type is unknown")), "yes"));
}

TEST(NodeSupport, LooksInsideBranchesLoopsAndFunctions) {
  const auto with_body = [](const std::string& op) {
    return answers(model_of(concat(R"(g (float[2] x, bool c, int64 n) => (float[2] y) {
      a = If(c) <then_branch = t () => (float[2] p) { p = )",
                                   op, R"((x) },
                 else_branch = e () => (float[2] q) { q = Neg(x) }>
      b = Loop(n, c, x) <body = l (int64 i, bool go, float[2] v) => (bool again, float[2] r) {
        again = Identity(go)
        r = )",
                                   op, R"((v)
      }>
      d = my.Call(x)
      y = Neg(a)
    }
    <domain: "my", opset_import: ["": 18, "my": 1]> Call (u) => (s) { s = )",
                                   op, "(u) }")));
  };
  EXPECT_THAT(with_body("Relu"), ElementsAre("yes", "yes", "yes", "yes"));
  EXPECT_THAT(with_body("my.Magic"),
              ElementsAre(HasSubstr("'p' (Magic)"), HasSubstr("'r' (Magic)"), HasSubstr("'s' (Magic)"), "yes"));
  EXPECT_THAT(with_body("Relu<slope = 2.0>"),
              ElementsAre(HasSubstr("'p' (Relu)"), HasSubstr("'r' (Relu)"), HasSubstr("'d/s' (Relu)"), "yes"));
}

TEST(NodeSupport, SurvivesARecursiveFunction) {
  EXPECT_THAT(answers(model_of(R"(g (float[2] x) => (float[2] y) { a = my.Call(x)  y = Neg(x) }
    <domain: "my", opset_import: ["my": 1]> Call (u) => (s) { s = my.Call(u) })")),
              ElementsAre(HasSubstr("nest deeper"), "yes"));
}

TEST(NodeSupport, TakesARankThatVariesFromRunToRun) {
  EXPECT_THAT(answers(model_of("g (float[n,3] x) => (float[] y) { y = Squeeze(x) }")), ElementsAre("yes"));
  EXPECT_THAT(answers(model_of("g (float[n,3] x) => (float[] y) { a = Squeeze(x)  b = my.Magic(x)  y = Neg(a) }")),
              ElementsAre("yes", HasSubstr("Magic"), "yes"));
  EXPECT_THAT(answers(model_of(R"(g (float[n,3] x) => (float[m] y) <int64[1] flat = {-1}> {
    a = Squeeze(x)
    y = Reshape(a, flat)
  })")),
              ElementsAre("yes", "yes"));
}

TEST(NodeSupport, TakesAnIfWhoseReaderAcceptsOnlyOneRank) {
  const std::string branches = R"(g (float[1,2,2] x, bool c) => (float[] y) <int64[1] zero = {0}> {
    a = If(c) <then_branch = t () => (float[] p) { p = Squeeze(x, zero) },
               else_branch = e () => (float[] q) { q = Identity(x) }>)";
  EXPECT_THAT(answers(model_of(branches + " y = Gemm(a, a) }")), ElementsAre("yes", "yes"));
  EXPECT_THAT(answers(model_of(branches + " y = Neg(a) }")), ElementsAre("yes", "yes"));
}

TEST(NodeSupport, TakesAnOutputThatIsNoTensor) {
  EXPECT_THAT(answers(model_of("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }")),
              ElementsAre("yes"));
}

TEST(NodeSupport, KeepsTheTermsOfAReason) {
  const ModelSource source = model_of("g (float[6] x, int64[n] s) => (float[] y) { y = Reshape(x, s) }");
  const auto marked = [](Term term) { return term == Term::kInputShapes ? "SHAPES" : "OTHER"; };
  EXPECT_THAT(node_support(source).at(0).reason.text(marked), HasSubstr("fix that length with SHAPES"));
}

TEST(NodeSupport, ThrowsForADamagedModelOrWrongOptions) {
  EXPECT_THROW(node_support(MODELS "/bad/truncated/model.onnx"), InputError);
  EXPECT_THROW(node_support(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }"), {.dims = {{"n", 1}}}),
               InputError);
}

TEST(NodeSupport, TakesEveryNodeOfTheModelsThatMatchOnnxRuntime) {
  for (const std::filesystem::path& folder : std::filesystem::directory_iterator(MODELS "/cases")) {
    if (folder.filename() == "reshape_open_length") continue;  // A host can run ranks that are not compiled here.
    const std::string file = folder / "model.onnx";
    EXPECT_THAT(answers(file), AllOf(testing::Not(testing::IsEmpty()), testing::Each("yes"))) << file;
  }
}

}  // namespace
}  // namespace tilewright
