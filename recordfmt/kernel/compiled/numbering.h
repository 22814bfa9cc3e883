/* Writing a segment's position ids and segment ids, which are four times the bytes of its tokens. */
#ifndef RECORDFMT_NUMBERING_H
#define RECORDFMT_NUMBERING_H

#include "machine.h"

static RF_INLINE void rf_number_loop(int32_t *__restrict positions, int32_t *__restrict ids, int32_t count, int32_t id) {
    for (int32_t at = 0; at < count; at++) positions[at] = at;
    for (int32_t at = 0; at < count; at++) ids[at] = id;
}

#if defined(__x86_64__) && defined(__GNUC__)
__attribute__((target("avx2"))) static void rf_number_avx2(int32_t *positions, int32_t *ids, int32_t count, int32_t id) {
    rf_number_loop(positions, ids, count, id);
}
#endif

static inline void rf_number_segment(int32_t *positions, int32_t *ids, int32_t count, int32_t id) {
#if defined(__x86_64__) && defined(__GNUC__)
    if (__builtin_cpu_supports("avx2")) {
        rf_number_avx2(positions, ids, count, id);
        return;
    }
#endif
    rf_number_loop(positions, ids, count, id);
}

#endif
