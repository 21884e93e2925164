#include "accelerator/emulator/int8_kernels.h"

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tilewright::emulator {
namespace {

// The compiler vectorises this anew for each instruction set that it is inlined into.
[[gnu::always_inline]] inline void requantise_rows(const Requantisation& job) {
  const auto [sums, column_scales, values, rows, lowest] = job;
  float scales[kTile];
  std::int32_t zero_points[kTile];
  for (int lane = 0; lane < kTile; ++lane) {
    scales[lane] = column_scales[lane].scale;
    zero_points[lane] = column_scales[lane].zero_point;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    // One loop that also narrowed the values would get vectors of 16 bytes throughout.
    std::int32_t wide[kTile];
#pragma GCC unroll 1
    for (int lane = 0; lane < kTile; ++lane)
      wide[lane] = std::max<std::int32_t>(quantise(sums[row][lane], scales[lane], zero_points[lane]), lowest);
    std::int8_t results[kTile];
#pragma GCC unroll 1
    for (int lane = 0; lane < kTile; ++lane) results[lane] = static_cast<std::int8_t>(wide[lane]);
    std::memcpy(values[row], results, sizeof results);
  }
}

void requantise_anywhere(const Requantisation& job) { requantise_rows(job); }

void multiply_anywhere(const Int8Product& product) {
  const auto [a, narrow_weights, sums, rows, columns, adds] = product;
  std::int16_t weights[kTile][kTile];
  std::copy_n(narrow_weights, kTile * kTile, &weights[0][0]);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int32_t totals[kTile] = {};
    for (int k = 0; k < kTile; ++k) {
#pragma GCC unroll 1
      for (int lane = 0; lane < kTile; ++lane) totals[lane] += static_cast<std::int16_t>(a[row][k] * weights[k][lane]);
    }
    for (std::int64_t lane = 0; lane < columns; ++lane)
      sums[row][lane] =
          static_cast<std::int32_t>(static_cast<std::uint32_t>(adds ? sums[row][lane] : 0) + totals[lane]);
  }
}

#ifdef __x86_64__

[[gnu::always_inline]] inline std::int32_t word_at(const void* bytes, int index) {
  std::int32_t word = 0;
  std::memcpy(&word, static_cast<const char*>(bytes) + index * sizeof word, sizeof word);
  return word;
}

[[gnu::always_inline]] inline __m128i row_at(const std::int8_t* lanes) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(lanes));
}

[[gnu::target("avx2")]] void requantise_with_avx2(const Requantisation& job) { requantise_rows(job); }

// Each instruction multiplies a pair of A's elements, as int16, by the same two rows of eight columns.
[[gnu::target("avx2")]] void multiply_with_avx2(const Int8Product& product) {
  const auto [a, weights, sums, rows, columns, adds] = product;
  __m256i pairs[kTile / 2][2];
  for (int pair = 0; pair < kTile / 2; ++pair) {
    const __m128i even = row_at(weights + 2 * pair * kTile);
    const __m128i odd = row_at(weights + (2 * pair + 1) * kTile);
    pairs[pair][0] = _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(even, odd));
    pairs[pair][1] = _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(even, odd));
  }
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  for (std::int64_t row = 0; row < rows; ++row) {
    const __m256i elements = _mm256_cvtepi8_epi16(row_at(a[row]));
    __m256i totals[2] = {};
    for (int pair = 0; pair < kTile / 2; ++pair) {
      const __m256i factors = _mm256_permutevar8x32_epi32(elements, _mm256_set1_epi32(pair));
      for (int half = 0; half < 2; ++half)
        totals[half] = _mm256_add_epi32(totals[half], _mm256_madd_epi16(factors, pairs[pair][half]));
    }
    for (int half = 0; half < 2; ++half) {
      auto* to = reinterpret_cast<__m256i*>(sums[row] + 8 * half);
      const __m256i before = _mm256_loadu_si256(to);
      const __m256i after = adds ? _mm256_add_epi32(before, totals[half]) : totals[half];
      const __m256i is_wanted = _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(columns) - 8 * half), lanes);
      _mm256_storeu_si256(to, _mm256_blendv_epi8(before, after, is_wanted));
    }
  }
}

[[gnu::target("avx512f,avx512bw,avx512vl")]] void requantise_with_avx512(const Requantisation& job) {
  requantise_rows(job);
}

// Each instruction multiplies four of A's elements by the same four rows of all columns. It takes A as unsigned, so
// 128 is added to A, and 128 times each column's sum is taken off again.
[[gnu::target("avx512f,avx512bw,avx512vnni")]] void multiply_with_vnni(const Int8Product& product) {
  const auto [a, weights, sums, rows, columns, adds] = product;
  const __m512i transposed_words = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const __m512i transposed_bytes = _mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400);
  const __m512i sign_bits = _mm512_set1_epi8(-128);
  constexpr __mmask16 kAllLanes = 0xffff;
  __m512i quads[kTile / 4];
  __m512i excess = _mm512_setzero_si512();
  for (int quad = 0; quad < kTile / 4; ++quad) {
    const __m512i four_rows = _mm512_loadu_si512(weights + 4 * quad * kTile);
    quads[quad] =
        _mm512_shuffle_epi8(_mm512_maskz_permutexvar_epi32(kAllLanes, transposed_words, four_rows), transposed_bytes);
    excess = _mm512_dpbusd_epi32(excess, sign_bits, quads[quad]);
  }
  const auto wanted = static_cast<__mmask16>((1U << columns) - 1);
  const __mmask16 kept = adds ? wanted : 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    __m512i totals = _mm512_maskz_loadu_epi32(kept, sums[row]);
    for (int quad = 0; quad < kTile / 4; ++quad)
      totals = _mm512_dpbusd_epi32(totals, _mm512_set1_epi32(word_at(a[row], quad)) ^ sign_bits, quads[quad]);
    _mm512_mask_storeu_epi32(sums[row], wanted, _mm512_sub_epi32(totals, excess));
  }
}

#endif

}  // namespace

std::vector<Int8Kernels> usable_int8_kernels() {
  std::vector<Int8Kernels> kernels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    kernels.push_back({"AVX-512 VNNI", multiply_with_vnni, requantise_with_avx512});
  if (__builtin_cpu_supports("avx2")) kernels.push_back({"AVX2", multiply_with_avx2, requantise_with_avx2});
#endif
  kernels.push_back({"portable", multiply_anywhere, requantise_anywhere});
  return kernels;
}

}  // namespace tilewright::emulator
