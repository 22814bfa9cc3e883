/* Counting and finding the set bits of a word, with no instruction that a processor may lack. */
#ifndef RECORDFMT_BITS_H
#define RECORDFMT_BITS_H

#include "machine.h"

#define RF_EACH_BYTE 0x0101010101010101u

/* Each byte of the result has the number of set bits in that byte and all lower ones. */
static inline uint64_t rf_running_counts(uint64_t word) {
    word -= word >> 1 & 0x55 * RF_EACH_BYTE;
    word = (word & 0x33 * RF_EACH_BYTE) + (word >> 2 & 0x33 * RF_EACH_BYTE);
    return ((word + (word >> 4)) & 0x0F * RF_EACH_BYTE) * RF_EACH_BYTE;
}

static inline int rf_count_bits(uint64_t word) { return (int)(rf_running_counts(word) >> 56); }

/* The word must not be 0. */
static inline int rf_lowest_bit(uint64_t word) {
#ifdef __GNUC__
    return __builtin_ctzll(word);
#else
    return rf_count_bits(~word & (word - 1));
#endif
}

/* The place of the set bit that has `rank` set bits below it. The word must have that many. */
static inline int rf_select_bit(uint64_t word, int rank) {
    uint64_t counts = rf_running_counts(word);
    int place = rf_lowest_bit((counts + (127 - rank) * RF_EACH_BYTE) & 0x80 * RF_EACH_BYTE) - 7;
    word >>= place;
    for (rank -= (int)(counts << 8 >> place & 0xFF); rank; rank--) word &= word - 1;
    return place + rf_lowest_bit(word);
}

#endif
