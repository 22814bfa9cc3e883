/* Moving bytes: unaligned loads and stores, byte planes and cache hints. */
#ifndef RECORDFMT_MACHINE_H
#define RECORDFMT_MACHINE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || SIZE_MAX < UINT64_MAX
#error "The compiled kernel needs a 64-bit little-endian machine."
#endif

#ifdef __GNUC__
/* Without the empty statement, GCC finds that a function which only prefetches has no effect, and drops its calls. */
#define rf_prefetch(address) ({ __builtin_prefetch(address); __asm__ volatile(""); })
#define RF_INLINE inline __attribute__((always_inline))
#else
#define rf_prefetch(address) ((void)0)
#define RF_INLINE inline
#endif

/* Bytes that will be read soon. */
typedef struct {
    const uint8_t *data;
    size_t size;
} rf_upcoming;

static inline void rf_prefetch_from(rf_upcoming next, size_t at) {
    if (at >= next.size) return;
    for (; at < next.size; at += 64) rf_prefetch(next.data + at);
    rf_prefetch(next.data + next.size - 1);
}

static inline uint16_t rf_load16(const uint8_t *at) { uint16_t value; memcpy(&value, at, 2); return value; }
static inline uint32_t rf_load32(const uint8_t *at) { uint32_t value; memcpy(&value, at, 4); return value; }
static inline uint64_t rf_load64(const uint8_t *at) { uint64_t value; memcpy(&value, at, 8); return value; }

static inline uint64_t rf_load(const uint8_t *at, size_t width) {
    return width == 2 ? rf_load16(at) : width == 4 ? rf_load32(at) : rf_load64(at);
}

/* Constant sizes let the compiler use one move in place of a call. */
static inline void rf_copy_item(uint8_t *to, const void *from, size_t size) {
    switch (size) {
    case 8: memcpy(to, from, 8); break;
    case 4: memcpy(to, from, 4); break;
    case 2: memcpy(to, from, 2); break;
    case 1: memcpy(to, from, 1); break;
    default: memcpy(to, from, size);
    }
}

static inline void rf_store(uint8_t *at, uint64_t value, size_t width) { rf_copy_item(at, &value, width); }

static inline void rf_interleave(uint8_t *__restrict to, const uint8_t *__restrict planes, size_t items, size_t size) {
    for (size_t item = 0; item < items; item++)
        for (size_t byte = 0; byte < size; byte++) to[item * size + byte] = planes[byte * items + item];
}

/* Constant sizes let the compiler use vector instructions. */
static void rf_join_planes(uint8_t *to, const uint8_t *planes, size_t items, size_t itemsize) {
    switch (itemsize) {
    case 2: rf_interleave(to, planes, items, 2); break;
    case 4: rf_interleave(to, planes, items, 4); break;
    case 8: rf_interleave(to, planes, items, 8); break;
    default: rf_interleave(to, planes, items, itemsize);
    }
}

#endif
