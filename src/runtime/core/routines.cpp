// Finds routines by name, for the reference interpreter and for workers.
#include <algorithm>
#include <array>
#include <utility>

#include "runtime/core/routine.h"
#include "runtime/routines/routines.h"

namespace tilewright {
namespace {

using NamedRoutine = std::pair<std::string_view, Routine>;

constexpr auto kRoutines = std::to_array<NamedRoutine>({
    {"accumulate", routines::accumulate},
    {"concat_strings", routines::concat_strings},
    {"count_ngrams", routines::count_ngrams},
    {"couple_pairs", routines::couple_pairs},
    {"determinant", routines::determinant},
    {"drop_padding", routines::drop_padding},
    {"find_keys", routines::find_keys},
    {"fourier", routines::fourier},
    {"join_sequence", routines::join_sequence},
    {"match_strings", routines::match_strings},
    {"murmur_hash", routines::murmur_hash},
    {"non_max_suppression", routines::non_max_suppression},
    {"non_zero", routines::non_zero},
    {"normalise_strings", routines::normalise_strings},
    {"parse_numbers", routines::parse_numbers},
    {"print_numbers", routines::print_numbers},
    {"random_uniform", routines::random_uniform},
    {"scatter_elements", routines::scatter_elements},
    {"scatter_slices", routines::scatter_slices},
    {"split_sequence", routines::split_sequence},
    {"split_strings", routines::split_strings},
    {"tokenise_strings", routines::tokenise_strings},
    {"top_k", routines::top_k},
    {"unique_rows", routines::unique_rows},
});

}  // namespace

Routine find_routine(std::string_view name) {
  const auto* found = std::ranges::find(kRoutines, name, &NamedRoutine::first);
  return found == kRoutines.end() ? nullptr : found->second;
}

}  // namespace tilewright
