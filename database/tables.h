// Records, selections and trades to and from the rows of a log's tables.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "database/catalogue.h"
#include "database/record.h"
#include "database/sqlite.h"
#include "database/trade.h"

namespace tilewright {

struct WorkloadRow {
  std::int64_t id = 0;
  Record common;  // What all its records share. The rest is blank.
};

struct RecordRow {
  std::int64_t id = 0;
  Record record;
};

std::optional<WorkloadRow> find_workload(const Connection& connection, const WorkloadKey& key, const Target& target);
// In the order of their targets' keys and then their own.
std::vector<WorkloadRow> read_workloads(const Connection& connection);
// Adds the workloads that follow the row `last_id`, and returns the new last. No workload's row is ever deleted.
std::int64_t extend_catalogue(Catalogue& catalogue, const Connection& connection, std::int64_t last_id);

std::vector<RecordRow> read_records(const Connection& connection, const WorkloadRow& workload);  // Oldest first.
std::optional<RecordRow> read_best(const Connection& connection, const WorkloadRow& workload);

// Newest first. A selection is superseded by a later one for the same graph, sizes and target, and a provisional one
// by any other.
enum class Superseded : std::uint8_t { kOmit, kInclude };
std::vector<Selection> read_selections(const Connection& connection, Superseded superseded);
std::int64_t delete_superseded_selections(Connection& connection);
void delete_provisional_selections(Connection& connection, const GraphKey& graph, const Target& target);
void update_choices(Connection& connection, const Selection& selection);
// Likewise, where the weights and the budget are the same too. Without `structure`, those of every graph.
std::vector<Trade> read_trades(const Connection& connection, Superseded superseded,
                               const std::optional<std::string>& structure = std::nullopt);
std::int64_t delete_superseded_trades(Connection& connection);

// Finds or makes the row of the record's workload.
std::int64_t workload_id(Connection& connection, const Record& record);
// These return 1, or 0 if the log had it already.
std::int64_t insert(Connection& connection, std::int64_t workload, const Record& record);
std::int64_t insert(Connection& connection, const Selection& selection);
std::int64_t insert(Connection& connection, const Trade& trade);

}  // namespace tilewright
