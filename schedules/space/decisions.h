// The names of forms and decisions. Logs store them, so their meanings may never change.
#pragma once

#include <cstdint>

namespace tilewright {

namespace form {
inline constexpr auto kDirect = "direct";
inline constexpr auto kWinograd = "winograd";
inline constexpr auto kPaired = "paired";
}  // namespace form

namespace decision {
// The register tile.
inline constexpr auto kVectorAxis = "vector.axis";  // Counted from 1 at the innermost axis. 0 leaves the choice open.
inline constexpr auto kLanes = "vector.lanes";      // 0 for the target's widest.
inline constexpr auto kVectors = "tile.vectors";
inline constexpr auto kRows = "tile.rows";
inline constexpr auto kUnroll = "unroll";  // The most reduction steps in one iteration.
// The tile for the first-level cache.
inline constexpr auto kTileOrder = "order.tiles";  // A LoopOrder.
inline constexpr auto kStrip = "strip";            // Register tiles along the innermost loop. 0 for all.
inline constexpr auto kChunks = "chunks";          // Parts of the reduction, each of which sweeps the whole strip.
// The tile for the second-level cache, which is also a work item: into how many parts each kind of axis is cut.
inline constexpr auto kBatchParts = "parts.batch";
inline constexpr auto kRowParts = "parts.rows";
inline constexpr auto kColumnParts = "parts.columns";
inline constexpr auto kItemOrder = "order.items";  // A LoopOrder.
// Operands.
inline constexpr auto kCopyFirst = "copy.first";  // Whether each work item copies its part, padded and contiguous.
inline constexpr auto kCopySecond = "copy.second";
inline constexpr auto kPrefetch = "prefetch";  // Whether the next panel of weights is fetched while this one is used.
// Whether activations are fetched ahead of their use, which pays when they do not fit the caches.
inline constexpr auto kPrefetchData = "prefetch.data";
// The register tile and the loop order of a contraction that the task's last stage reads.
inline constexpr auto kProducerRows = "producer.rows";
inline constexpr auto kProducerVectors = "producer.vectors";
inline constexpr auto kProducerOrder = "producer.order";
// Whether that contraction, or a form's transform of the inputs, is finished by all threads before the rest starts.
inline constexpr auto kUnfused = "unfused";
// The m of F(m, 3). Longer or strided windows, and bytes, may get less.
inline constexpr auto kWinogradTile = "winograd.tile";
}  // namespace decision

enum class LoopOrder : std::uint8_t { kAsInMemory, kRowsInnermost, kRowsOutermost };

}  // namespace tilewright
