// Choosing the layout of each tensor.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "graph/layout.h"

namespace tilewright {

// How the channels of a tensor are laid out: NHWC, NCHWc with one SIMD vector to a block, or NCHW.
enum class LayoutPolicy : std::uint8_t { kChannelsLast, kBlocked, kPlain };

// The first is the default.
inline constexpr std::array kLayoutPolicies{LayoutPolicy::kChannelsLast, LayoutPolicy::kBlocked, LayoutPolicy::kPlain};

std::string_view name_of(LayoutPolicy policy);
std::optional<LayoutPolicy> find_layout_policy(std::string_view name);

// The rewrite that gives one tensor another policy than the rest. Its choice is that policy's name.
inline constexpr std::string_view kLayoutRewrite = "layout";

// One layout for each tensor of an optimised graph. Only tensors that pass from task to task can be other than plain.
std::vector<Layout> assign_layouts(const Graph& graph, LayoutPolicy policy, int vector_bytes,
                                   const Rewrites& rewrites = {});

}  // namespace tilewright
