/* One round of the shuffle, over many rows: see spec/order.md. */
#ifndef RECORDFMT_ROUND_H
#define RECORDFMT_ROUND_H

#include "machine.h"

static RF_INLINE void rf_round_loop(
    uint64_t *__restrict targets, const uint64_t *__restrict values, size_t count, uint64_t key, uint64_t size
) {
    for (size_t at = 0; at < count; at++) {
        uint64_t x = (values[at] ^ key) * 0x9E3779B97F4A7C15u;
        x = (x ^ x >> 32) * 0xD6E8FEB86659FD93u;
        uint64_t sum = targets[at] + ((x >> 32) * size >> 32);
        targets[at] = sum >= size ? sum - size : sum;
    }
}

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

/* The upper half of each x * factor, in the lower half of its lane; the upper half of the lane is junk. */
__attribute__((target("avx2"))) static RF_INLINE __m256i rf_upper(__m256i low, __m256i high, uint64_t factor) {
    __m256i by_low = _mm256_set1_epi64x(factor & 0xFFFFFFFF), by_high = _mm256_set1_epi64x(factor >> 32);
    __m256i cross = _mm256_add_epi64(_mm256_mul_epu32(low, by_high), _mm256_mul_epu32(high, by_low));
    return _mm256_add_epi64(_mm256_srli_epi64(_mm256_mul_epu32(low, by_low), 32), cross);
}

/* Four rows at once, in halves of 32 bits, as that is all that AVX2 multiplies. Values and sizes fit in one half. */
__attribute__((target("avx2"))) static size_t rf_round_avx2(
    uint64_t *targets, const uint64_t *values, size_t count, uint64_t key, uint64_t size
) {
    __m256i key_low = _mm256_set1_epi64x(key), key_high = _mm256_set1_epi64x(key >> 32), sizes = _mm256_set1_epi64x(size);
    size_t at = 0;
    for (; at + 4 <= count; at += 4) {
        __m256i low = _mm256_xor_si256(_mm256_loadu_si256((const __m256i *)(values + at)), key_low);
        __m256i high = rf_upper(low, key_high, 0x9E3779B97F4A7C15u);
        low = _mm256_xor_si256(_mm256_mul_epu32(low, _mm256_set1_epi64x(0x7F4A7C15)), high);
        __m256i drawn = _mm256_srli_epi64(_mm256_mul_epu32(rf_upper(low, high, 0xD6E8FEB86659FD93u), sizes), 32);
        __m256i sum = _mm256_add_epi64(_mm256_loadu_si256((const __m256i *)(targets + at)), drawn);
        sum = _mm256_sub_epi64(sum, _mm256_andnot_si256(_mm256_cmpgt_epi64(sizes, sum), sizes));
        _mm256_storeu_si256((__m256i *)(targets + at), sum);
    }
    return at;
}

#define RF_ROUND_WIDE(...) (count >= 4 && __builtin_cpu_supports("avx2") ? rf_round_avx2(__VA_ARGS__) : 0)
#else
#define RF_ROUND_WIDE(...) 0
#endif

static inline void rf_round(uint64_t *targets, const uint64_t *values, size_t count, uint64_t key, uint64_t size) {
    size_t done = RF_ROUND_WIDE(targets, values, count, key, size);
    rf_round_loop(targets + done, values + done, count - done, key, size);
}

#endif
