// The tables of a log, and the steps from each format version to the next.
#pragma once

#include <cstdint>
#include <string>

#include "database/sqlite.h"

namespace tilewright {

// Zero for an empty database. Throws InputError for another program's database or a newer format.
std::int64_t format_version(const Connection& connection);

// Brings an empty or older database up to date, in one transaction.
void migrate(Connection& connection);

void refuse_newer_format(const std::string& where, std::int64_t version);

}  // namespace tilewright
