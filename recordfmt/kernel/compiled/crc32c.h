/* CRC-32C, alone or fused with a copy, on the best instructions that the processor has at run time. */
#ifndef RECORDFMT_CRC32C_H
#define RECORDFMT_CRC32C_H

#include "machine.h"

#define RF_POLYNOMIAL 0x82F63B78u

/* Each takes and returns the running state, which is the checksum with its bits inverted. `to` may be NULL. */
typedef uint32_t (*rf_crc_function)(uint32_t state, uint8_t *to, const uint8_t *from, size_t size);

static uint32_t rf_tables[8][256];

static uint32_t rf_crc_portable(uint32_t state, uint8_t *to, const uint8_t *from, size_t size) {
    if (to) from = (const uint8_t *)memcpy(to, from, size);
    for (; size >= 8; from += 8, size -= 8) {
        uint64_t word = rf_load64(from) ^ state;
        state = 0;
        for (int byte = 0; byte < 8; byte++) state ^= rf_tables[7 - byte][(word >> 8 * byte) & 0xFF];
    }
    while (size--) state = (state >> 8) ^ rf_tables[0][(state ^ *from++) & 0xFF];
    return state;
}

static rf_crc_function rf_crc_best = rf_crc_portable;
static rf_crc_function rf_crc_streaming = rf_crc_portable; /* may write past the caches, and needs `to` */

static uint32_t rf_crc_after_prefetching(uint8_t *to, const uint8_t *from, size_t size, rf_upcoming next) {
    rf_prefetch_from(next, 0);
    return rf_crc_best(~0u, to, from, size);
}

static uint32_t (*rf_crc_prefetching)(uint8_t *, const uint8_t *, size_t, rf_upcoming) = rf_crc_after_prefetching;
static const char *rf_crc_name = "table";

#if defined(__x86_64__) || defined(_M_X64)

#include <immintrin.h>
#ifdef _MSC_VER
#include <intrin.h>
#define RF_TARGET
#else
#define RF_TARGET __attribute__((target("sse4.2,pclmul")))
#endif

/* The instruction takes three cycles but a new one starts every cycle, so three lanes of a block run side by side.
   rf_skips[n] is x^(64n - 33): multiplying by it moves a lane's state past n words. */
#define RF_LANE_WORDS 64
static uint32_t rf_skips[2 * RF_LANE_WORDS + 1];

RF_TARGET static inline uint64_t rf_skip(uint64_t state, size_t words) {
    __m128i product = _mm_clmulepi64_si128(_mm_cvtsi64_si128(state), _mm_cvtsi64_si128(rf_skips[words]), 0);
    return _mm_crc32_u64(0, (uint64_t)_mm_cvtsi128_si64(product));
}

/* One load serves the checksum and the copy. */
RF_TARGET static RF_INLINE uint64_t rf_word(uint64_t state, uint8_t *to, const uint8_t *from, size_t at, int copies) {
    uint64_t word = rf_load64(from + at);
    if (copies) rf_store(to + at, word, 8);
    return _mm_crc32_u64(state, word);
}

RF_TARGET static RF_INLINE uint32_t rf_lanes(uint64_t a, uint8_t *to, const uint8_t *from, size_t size, int copies) {
    size_t at = 0;
    while (size - at >= 96) {
        size_t words = (size - at) / 24 < RF_LANE_WORDS ? (size - at) / 24 : RF_LANE_WORDS, lane = 8 * words;
        uint64_t b = 0, c = 0;
        if (size - at >= 9 * lane) /* the processor's own prefetching does not follow three lanes */
            for (size_t ahead = 6 * lane; ahead < 9 * lane; ahead += 64) rf_prefetch(from + at + ahead);
        for (size_t end = at + lane; at < end; at += 8) {
            a = rf_word(a, to, from, at, copies);
            b = rf_word(b, to, from, at + lane, copies);
            c = rf_word(c, to, from, at + 2 * lane, copies);
        }
        a = rf_skip(a, 2 * words) ^ rf_skip(b, words) ^ c;
        at += 2 * lane;
    }
    for (; size - at >= 8; at += 8) a = rf_word(a, to, from, at, copies);
    for (; at < size; at++) {
        uint8_t byte = from[at];
        if (copies) to[at] = byte;
        a = _mm_crc32_u8((uint32_t)a, byte);
    }
    return (uint32_t)a;
}

RF_TARGET static uint32_t rf_crc_x86(uint32_t state, uint8_t *to, const uint8_t *from, size_t size) {
    return to ? rf_lanes(state, to, from, size, 1) : rf_lanes(state, NULL, from, size, 0);
}

#if !defined(_MSC_VER) && (defined(__clang__) ? __clang_major__ >= 8 : __GNUC__ >= 8)
#include <cpuid.h>
#define RF_WIDE __attribute__((target("sse4.2,pclmul,avx2,vpclmulqdq")))
#define RF_FOLD_BYTES 256 /* fewer are quicker in lanes */
#define RF_AHEAD_BYTES 2560

enum { RF_NO_COPY, RF_COPY, RF_STREAM };
static const rf_upcoming RF_NOTHING = {NULL, 0};

/* Return a value with the same remainder as `sum`, moved on by `words` words, plus the data that lies there. */
RF_WIDE static RF_INLINE __m256i rf_fold(__m256i sum, size_t words, __m256i data) {
    __m256i powers = _mm256_set_epi64x(rf_skips[words], rf_skips[words + 1], rf_skips[words], rf_skips[words + 1]);
    __m256i low = _mm256_clmulepi64_epi128(sum, powers, 0), high = _mm256_clmulepi64_epi128(sum, powers, 0x11);
    return _mm256_xor_si256(_mm256_xor_si256(low, data), high);
}

RF_WIDE static RF_INLINE __m256i rf_vector(uint8_t *to, const uint8_t *from, size_t at, int how) {
    __m256i data = _mm256_loadu_si256((const __m256i *)(from + at));
    __asm__("" : "+x"(data)); /* or the compiler may load it once for each use */
    if (how == RF_COPY) _mm256_storeu_si256((__m256i *)(to + at), data);
    if (how == RF_STREAM) _mm256_stream_si256((__m256i *)(to + at), data);
    return data;
}

/* Go through at least 128 bytes in order and in wide moves, so that memory is as quick as for a bare copy.
   It prefetches `next` in step, as a burst of prefetches would stall the processor until most had arrived. */
RF_WIDE static RF_INLINE uint32_t rf_folds(
    uint32_t state, uint8_t *to, const uint8_t *from, size_t size, int how, rf_upcoming next
) {
    __m256i a = _mm256_xor_si256(rf_vector(to, from, 0, how), _mm256_set_epi64x(0, 0, 0, state));
    __m256i b = rf_vector(to, from, 32, how), c = rf_vector(to, from, 64, how), d = rf_vector(to, from, 96, how);
    size_t at = 128;
    for (; size - at >= 128; at += 128) {
        if (at <= next.size) {
            rf_prefetch(next.data + at - 128);
            rf_prefetch(next.data + at - 64);
        }
        if (size - at >= RF_AHEAD_BYTES + 128) {
            rf_prefetch(from + at + RF_AHEAD_BYTES);
            rf_prefetch(from + at + RF_AHEAD_BYTES + 64);
        }
        a = rf_fold(a, 16, rf_vector(to, from, at, how));
        b = rf_fold(b, 16, rf_vector(to, from, at + 32, how));
        c = rf_fold(c, 16, rf_vector(to, from, at + 64, how));
        d = rf_fold(d, 16, rf_vector(to, from, at + 96, how));
    }
    rf_prefetch_from(next, at - 128);
    a = rf_fold(rf_fold(a, 8, c), 4, rf_fold(b, 8, d));
    for (; size - at >= 32; at += 32) a = rf_fold(a, 4, rf_vector(to, from, at, how));
    uint64_t words[4], rest = 0;
    _mm256_storeu_si256((__m256i *)words, a);
    for (int word = 0; word < 4; word++) rest = _mm_crc32_u64(rest, words[word]);
    return rf_lanes(rest, how == RF_NO_COPY ? NULL : to + at, from + at, size - at, how != RF_NO_COPY);
}

/* With AVX-512, a cache line is one move. A core then has more lines on their way from memory at a time. */
#define RF_LINES __attribute__((target("sse4.2,pclmul,avx2,avx512f,vpclmulqdq")))
#define RF_LINES_AHEAD_BYTES 8192
static int rf_has_lines;

RF_LINES static RF_INLINE __m512i rf_fold_line(__m512i sum, size_t words, __m512i data) {
    __m512i powers = _mm512_broadcast_i32x4(_mm_set_epi64x(rf_skips[words], rf_skips[words + 1]));
    __m512i low = _mm512_clmulepi64_epi128(sum, powers, 0), high = _mm512_clmulepi64_epi128(sum, powers, 0x11);
    return _mm512_xor_si512(_mm512_xor_si512(low, data), high);
}

RF_LINES static RF_INLINE __m512i rf_line(uint8_t *to, const uint8_t *from, size_t at, int how) {
    __m512i data = _mm512_loadu_si512(from + at);
    __asm__("" : "+v"(data));
    if (how == RF_STREAM) _mm512_stream_si512((__m512i *)(to + at), data);
    else _mm512_store_si512(to + at, data);
    return data;
}

/* Copy a multiple of 256 bytes to the start of a cache line. */
RF_LINES static uint32_t rf_lines(uint32_t state, uint8_t *to, const uint8_t *from, size_t size, int how) {
    __m512i a = _mm512_xor_si512(rf_line(to, from, 0, how), _mm512_set_epi64(0, 0, 0, 0, 0, 0, 0, state));
    __m512i b = rf_line(to, from, 64, how), c = rf_line(to, from, 128, how), d = rf_line(to, from, 192, how);
    for (size_t at = 256; at < size; at += 256) {
        if (size - at > RF_LINES_AHEAD_BYTES)
            for (size_t line = 0; line < 256; line += 64) rf_prefetch(from + at + RF_LINES_AHEAD_BYTES + line);
        a = rf_fold_line(a, 32, rf_line(to, from, at, how));
        b = rf_fold_line(b, 32, rf_line(to, from, at + 64, how));
        c = rf_fold_line(c, 32, rf_line(to, from, at + 128, how));
        d = rf_fold_line(d, 32, rf_line(to, from, at + 192, how));
    }
    uint64_t words[8], rest = 0;
    _mm512_storeu_si512(words, rf_fold_line(rf_fold_line(a, 16, c), 8, rf_fold_line(b, 16, d)));
    for (int word = 0; word < 8; word++) rest = _mm_crc32_u64(rest, words[word]);
    return (uint32_t)rest;
}

/* As rf_folds, of at least 192 bytes, with no store split between two cache lines. */
RF_WIDE static RF_INLINE uint32_t rf_aligned(uint32_t state, uint8_t *to, const uint8_t *from, size_t size, int how) {
    size_t at = -(uintptr_t)to & 63;
    state = rf_crc_x86(state, to, from, at);
    if (rf_has_lines && size >= 2 * RF_LINES_AHEAD_BYTES) {
        size_t bulk = (size - at - 128) / 256 * 256; /* leaves enough for rf_folds */
        state = rf_lines(state, to + at, from + at, bulk, how);
        at += bulk;
    }
    return rf_folds(state, to + at, from + at, size - at, how, RF_NOTHING);
}

RF_WIDE static uint32_t rf_crc_wide(uint32_t state, uint8_t *to, const uint8_t *from, size_t size) {
    if (size < RF_FOLD_BYTES) return rf_crc_x86(state, to, from, size);
    if (!to) return rf_folds(state, NULL, from, size, RF_NO_COPY, RF_NOTHING);
    if (size < 4096) return rf_folds(state, to, from, size, RF_COPY, RF_NOTHING);
    return rf_aligned(state, to, from, size, RF_COPY);
}

RF_WIDE static uint32_t rf_crc_wide_prefetching(uint8_t *to, const uint8_t *from, size_t size, rf_upcoming next) {
    if (size < RF_FOLD_BYTES || size >= 4096) return rf_crc_after_prefetching(to, from, size, next);
    return rf_folds(~0u, to, from, size, RF_COPY, next);
}

RF_WIDE static uint32_t rf_crc_wide_streaming(uint32_t state, uint8_t *to, const uint8_t *from, size_t size) {
    if (size < 4096) return rf_crc_wide(state, to, from, size);
    state = rf_aligned(state, to, from, size, RF_STREAM);
    _mm_sfence(); /* or another thread might not see the copy yet */
    return state;
}

static void rf_crc_choose_wide(void) {
    unsigned a, b, c, d;
    if (!__builtin_cpu_supports("avx2") || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(c >> 10 & 1)) return;
    rf_crc_best = rf_crc_wide;
    rf_crc_streaming = rf_crc_wide_streaming;
    rf_crc_prefetching = rf_crc_wide_prefetching;
    rf_has_lines = __builtin_cpu_supports("avx512f");
    rf_crc_name = "VPCLMULQDQ";
}
#else
static void rf_crc_choose_wide(void) {}
#endif

static void rf_crc_choose(void) {
#ifdef _MSC_VER
    int registers[4];
    __cpuid(registers, 1);
    if (!(registers[2] >> 20 & 1) || !(registers[2] >> 1 & 1)) return;
#else
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("pclmul")) return;
#endif
    uint32_t power = 1; /* x^31, as the bits are reflected */
    for (int words = 1; words <= 2 * RF_LANE_WORDS; words++) {
        rf_skips[words] = power;
        for (int byte = 0; byte < 8; byte++) power = (power >> 8) ^ rf_tables[0][power & 0xFF];
    }
    rf_crc_best = rf_crc_streaming = rf_crc_x86;
    rf_crc_name = "SSE4.2";
    rf_crc_choose_wide();
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))

#ifdef __linux__
#include <sys/auxv.h>
#endif

/* Assembly, since compilers disagree on how one function may use an extension's intrinsics. */
static uint32_t rf_crc_arm(uint32_t state, uint8_t *to, const uint8_t *from, size_t size) {
    if (to) from = (const uint8_t *)memcpy(to, from, size);
    for (; size >= 8; from += 8, size -= 8)
        __asm__(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(rf_load64(from)));
    while (size--) __asm__(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(state) : "r"((uint32_t)*from++));
    return state;
}

static void rf_crc_choose(void) {
#ifdef __linux__
    if (!(getauxval(AT_HWCAP) & 1 << 7)) return; /* HWCAP_CRC32 */
#endif
    rf_crc_best = rf_crc_streaming = rf_crc_arm;
    rf_crc_name = "ARMv8";
}

#else

static void rf_crc_choose(void) {}

#endif

static void rf_crc_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t state = byte;
        for (int bit = 0; bit < 8; bit++) state = (state >> 1) ^ (state & 1 ? RF_POLYNOMIAL : 0);
        rf_tables[0][byte] = state;
    }
    for (int table = 1; table < 8; table++)
        for (int byte = 0; byte < 256; byte++)
            rf_tables[table][byte] = (rf_tables[table - 1][byte] >> 8) ^ rf_tables[0][rf_tables[table - 1][byte] & 0xFF];
    rf_crc_choose();
}

static inline uint32_t rf_crc(const uint8_t *data, size_t size) { return ~rf_crc_best(~0u, NULL, data, size); }

/* Copy bytes and return the copy's checksum, which vouches for the result even if the source changes meanwhile. */
static inline uint32_t rf_copy_crc(uint8_t *to, const uint8_t *from, size_t size) {
    return ~rf_crc_best(~0u, to, from, size);
}

/* The same, while `next` is brought into the cache. */
static inline uint32_t rf_copy_crc_before(uint8_t *to, const uint8_t *from, size_t size, rf_upcoming next) {
    return ~rf_crc_prefetching(to, from, size, next);
}

/* The same, for part of a copy too large for the caches: memory is spared from reading what is then overwritten. */
static inline uint32_t rf_stream_crc(uint8_t *to, const uint8_t *from, size_t size) {
    return ~rf_crc_streaming(~0u, to, from, size);
}

#endif
