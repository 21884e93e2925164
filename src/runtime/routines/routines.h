// The routines, each as "inputs; options -> outputs". The importer has checked types and ranks, and the extents that
// must agree. A routine checks whatever depends on the elements.
//
// Each has a source file of its own, because a static library takes whole object files. The linker finds a routine by
// its name in this namespace (see link/model_object.cpp).
//
// A workspace is an output that nothing reads. Unlike a vector, it costs no allocation after the first run.
#pragma once

#include <cstdint>

#include "runtime/core/routine.h"

namespace tilewright::routines {

// x, int64 shape of the results; axis, largest -> values, int64 indices, int64 workspace[n]
// Ties go to the lower index, and NaN is the largest value.
void top_k(const RoutineCall& call);
// x[n, m]; sorted -> for each distinct row its first position, for each row its distinct row, the counts
void unique_rows(const RoutineCall& call);
// bool x -> int64 [rank, count]
void non_zero(const RoutineCall& call);
// boxes[batch, n, 4], scores[batch, class, n], int64 most for each class, most overlap, least score;
// boxes are centres and sizes, there is a least score -> int64 [count, 3]
void non_max_suppression(const RoutineCall& call);

// The last is log(exp(a) + exp(b)), which only `accumulate` takes, of float64.
enum class Combination : std::uint8_t { kReplace, kAdd, kMultiply, kMin, kMax, kLogAddExp };

// data, int64 indices, updates; combination, axis -> data
void scatter_elements(const RoutineCall& call);
// data, int64 indices, updates; combination -> data, int64 workspace[slices]
void scatter_slices(const RoutineCall& call);
// x, int64 axis; combination, exclusive, reverse -> x
void accumulate(const RoutineCall& call);
// float64 [..., n, n] -> float64 [...], workspace[n, n]
void determinant(const RoutineCall& call);
// float32 or float64 [..., 1 or 2 parts], int64 period and then the shape of the result; axis, inverse
// -> the discrete Fourier transform, workspace[n]. A result of one part is the inverse of half a spectrum.
void fourier(const RoutineCall& call);
// float32 [n, pairs], the probability of the first class of each pair; classes -> float32 [n, classes]
void couple_pairs(const RoutineCall& call);
// int64 shape; seed, Seeding -> float32 or float64 in [0, 1)
void random_uniform(const RoutineCall& call);
// x, int64 rank -> x without its first axes, which are 1. Only a model's output may have fewer axes than it declares.
void drop_padding(const RoutineCall& call);

// A sequence is the elements of its items one after another, and int64 shapes[count, rank].
// elements, shapes; axis, the axis is new -> the items joined
void join_sequence(const RoutineCall& call);
// x, int64 lengths; axis -> elements
void split_sequence(const RoutineCall& call);

// x, keys, both int64 or both strings, and the int32 slots of the keys (see core/slots.h)
// -> int64 positions among the keys, or their count for any other value
void find_keys(const RoutineCall& call);

// The n-grams make a trie, whose nodes are numbered like the edges that lead to them. The root is -1.
constexpr std::int64_t trie_edge(std::int64_t parent, std::int64_t token) { return ((parent + 1) << 32) + token; }

// int64 tokens[rows, n], the edges, their slots, the column of each node or -1;
// columns, the token that is in no n-gram, least length, most length, most tokens to skip
// -> float32 counts[rows, columns]
void count_ngrams(const RoutineCall& call);
// strings, or numbers of 4 or 8 bytes; seed -> int32 or uint32
void murmur_hash(const RoutineCall& call);

enum class LetterCase : std::uint8_t { kUnchanged, kLower, kUpper };

// a, b of one shape -> strings
void concat_strings(const RoutineCall& call);
// x, delimiter; most splits or -1 -> pieces[..., most pieces], int64 counts
void split_strings(const RoutineCall& call);
// x[n], stop words; letter case, stop words are case sensitive -> strings[at least 1]
void normalise_strings(const RoutineCall& call);
// x, a pattern (see matcher.h) -> bool, whether it matches the whole string
void match_strings(const RoutineCall& call);
// x, padding, patterns to apply in turn; they match separators, least characters of a token, marks both ends
// -> tokens[..., most tokens]
void tokenise_strings(const RoutineCall& call);
// float64, int64 or uint64 -> strings
void print_numbers(const RoutineCall& call);
// strings -> float64, int64 or uint64
void parse_numbers(const RoutineCall& call);

}  // namespace tilewright::routines
