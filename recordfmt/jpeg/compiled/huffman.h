/* The Huffman stage of decoding a baseline JPEG (ITU-T T.81, annex F), which takes the place of libjpeg-turbo's.
 *
 * Nothing says where a block starts but the blocks before it, so a crop costs the Huffman codes of all that lies above
 * and beside it. The library decodes those in full, which is over half of a crop's time. This only steps over them, two
 * codes at a time. It gives exactly the library's coefficients, and the library does the rest.
 *
 * It takes files with one scan and no restart markers, and gives up at anything irregular.
 */

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    RF_LOOKAHEAD = 11,       /* the bits by which a table is indexed; longer codes are rare */
    RF_MOST_BLOCKS = 10,     /* in an MCU, the unit that holds one patch of the image in all its components */
    RF_END_OF_BLOCK = 128,   /* as a step: beyond any that a coefficient can make */
    RF_BAD_CODE = 255 << 8,  /* a symbol with no bits, and a step that no other has */
    RF_PADDING = 4096,       /* more bytes than one MCU can take: 10 blocks of 64 symbols of 27 bits */
};

/* A symbol is a code, and then the bits of a value. From the low byte up: the bits of both, the step to the next
 * coefficient, and a mask with as many ones as the value has bits. */
typedef uint32_t rf_symbol;
#define RF_LENGTH(symbol) ((symbol) & 63)
#define RF_STEP(symbol) ((symbol) >> 8 & 255)
#define RF_MASK(symbol) ((symbol) >> 16)

typedef struct {
    rf_symbol short_codes[1 << RF_LOOKAHEAD]; /* by the next bits; 0 if the code is longer */
    uint16_t pairs[1 << RF_LOOKAHEAD];        /* likewise the length and step of two symbols, or of one */
    uint32_t ends[17];                        /* by length: the first number above its codes */
    int offsets[17];                          /* by length: from a code to its place in `symbols` */
    rf_symbol symbols[256];
} rf_table;

typedef struct {
    uint64_t bits; /* the next ones, from the highest down */
    unsigned count;
    const uint8_t *next;
} rf_reader;

typedef struct {
    rf_reader reader;
    const uint8_t *end;
    unsigned mcu_width, columns, column; /* in pixels; the MCUs in a row; the next one */
    unsigned first_wanted, last_wanted;  /* the columns that the crop needs */
    int blocks;
    struct {
        const rf_table *dc, *ac;
        int component;
    } layout[RF_MOST_BLOCKS];
    unsigned predictions[3]; /* each component's last DC coefficient */
    rf_table tables[2][4];   /* DC and AC */
    uint8_t coded[];
} rf_scan;

/* Where each coefficient goes in its block. */
static const uint8_t RF_ZIGZAG[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

/* Tables */

static rf_symbol rf_make_symbol(unsigned length, unsigned meaning, int is_ac) {
    unsigned value_bits = is_ac ? meaning & 15 : meaning, step = is_ac ? (meaning >> 4) + 1 : 1;
    if (value_bits > (is_ac ? 10u : 11u)) return RF_BAD_CODE;
    if (is_ac && !value_bits && step != 16) step = RF_END_OF_BLOCK;
    return (length + value_bits) | step << 8 | ((1u << value_bits) - 1) << 16;
}

/* Fill a table from its definition: how many codes have each length, and then their meanings. Return if it is valid. */
static int rf_make_table(rf_table *table, const uint8_t *definition, int is_ac) {
    unsigned code = 0, number = 0;
    uint8_t lengths[1 << RF_LOOKAHEAD] = {0}; /* of the short codes alone, without their values */
    memset(table->short_codes, 0, sizeof table->short_codes);
    for (unsigned length = 1; length <= 16; length++, code <<= 1) {
        table->offsets[length] = (int)number - (int)code;
        for (unsigned left = definition[length - 1]; left; left--, code++, number++) {
            if (number > 255 || code >> length) return 0;
            rf_symbol symbol = table->symbols[number] = rf_make_symbol(length, definition[16 + number], is_ac);
            if (length > RF_LOOKAHEAD) continue;
            unsigned spare = RF_LOOKAHEAD - length;
            for (unsigned rest = 0; rest < 1u << spare; rest++) table->short_codes[code << spare | rest] = symbol;
            memset(lengths + (code << spare), (int)length, (size_t)1 << spare);
        }
        table->ends[length] = code;
    }
    for (unsigned bits = 0; is_ac && bits < 1 << RF_LOOKAHEAD; bits++) {
        rf_symbol first = table->short_codes[bits], both = first;
        if (first && RF_STEP(first) <= 16 && RF_LENGTH(first) < RF_LOOKAHEAD) {
            unsigned next = bits << RF_LENGTH(first) & ((1 << RF_LOOKAHEAD) - 1);
            rf_symbol second = table->short_codes[next];
            if (second != RF_BAD_CODE && RF_LENGTH(first) + lengths[next] <= RF_LOOKAHEAD) both += second;
        }
        table->pairs[bits] = (uint16_t)both;
    }
    return 1;
}

/* Reading bits */

/* Have at least 56 bits at hand, which is enough for two symbols. */
static inline void rf_refill(rf_reader *reader) {
    const uint8_t *at = reader->next;
    uint64_t word = (uint64_t)at[0] << 56 | (uint64_t)at[1] << 48 | (uint64_t)at[2] << 40 | (uint64_t)at[3] << 32 |
                    (uint64_t)at[4] << 24 | (uint64_t)at[5] << 16 | (uint64_t)at[6] << 8 | at[7];
    reader->bits |= word >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

static rf_symbol rf_long_code(const rf_table *table, uint64_t bits) {
    for (unsigned length = RF_LOOKAHEAD + 1; length <= 16; length++) {
        unsigned code = (unsigned)(bits >> (64 - length));
        if (code < table->ends[length]) return table->symbols[(table->offsets[length] + (int)code) & 255];
    }
    return RF_BAD_CODE;
}

static inline rf_symbol rf_peek(const rf_reader *reader, const rf_table *table) {
    rf_symbol symbol = table->short_codes[reader->bits >> (64 - RF_LOOKAHEAD)];
    return symbol ? symbol : rf_long_code(table, reader->bits);
}

/* Move past a symbol, and return its step. */
static inline unsigned rf_pass(rf_reader *reader, rf_symbol symbol) {
    reader->bits <<= RF_LENGTH(symbol);
    reader->count -= RF_LENGTH(symbol);
    return RF_STEP(symbol);
}

static inline unsigned rf_pass_pair(rf_reader *reader, const rf_table *table) {
    rf_symbol pair = table->pairs[reader->bits >> (64 - RF_LOOKAHEAD)];
    return rf_pass(reader, pair ? pair : rf_long_code(table, reader->bits));
}

/* Return the value of the next symbol, which is negative if its first bit is 0. */
static inline int rf_value(const rf_reader *reader, rf_symbol symbol) {
    int all_ones = (int)RF_MASK(symbol);
    int bits = (int)(reader->bits >> (-symbol & 63)) & all_ones;
    return bits + bits > all_ones ? bits : bits - all_ones;
}

/* Blocks. Both functions start after the DC coefficient, and return whether the block ended as it should. */

static inline int rf_ended_well(unsigned position) {
    return position == 64 || (position > RF_END_OF_BLOCK && position < RF_END_OF_BLOCK + 64);
}

static inline int rf_decode_block(rf_reader *reader, const rf_table *table, int16_t *block) {
    unsigned position = 1;
    for (;;) {
        rf_refill(reader);
        for (int turn = 0; turn < 2; turn++) {
            rf_symbol symbol = rf_peek(reader, table);
            int value = rf_value(reader, symbol);
            position += rf_pass(reader, symbol);
            if (position >= 64) {
                block[63] = position == 64 ? (int16_t)value : 0;
                return rf_ended_well(position);
            }
            block[RF_ZIGZAG[position - 1]] = (int16_t)value;
        }
    }
}

static inline int rf_skip_block(rf_reader *reader, const rf_table *table) {
    unsigned position = 1;
    /* A pair would reach into the next block if its first symbol ended this one, as none can before place 48. */
    do {
        rf_refill(reader);
        if ((position += rf_pass_pair(reader, table)) >= 48) break;
    } while ((position += rf_pass_pair(reader, table)) < 48);
    while (position < 64) {
        rf_refill(reader);
        position += rf_pass(reader, rf_peek(reader, table));
    }
    return rf_ended_well(position);
}

/* Decode the next MCU into zeroed blocks, or step over it if it is not wanted. Return whether it was regular. */
static int rf_decode_mcu(rf_scan *scan, int16_t **blocks) {
    rf_reader reader = scan->reader;
    int is_wanted = blocks && scan->column >= scan->first_wanted && scan->column <= scan->last_wanted;
    for (int at = 0; at < scan->blocks; at++) {
        rf_refill(&reader);
        rf_symbol symbol = rf_peek(&reader, scan->layout[at].dc);
        unsigned dc = scan->predictions[scan->layout[at].component] += (unsigned)rf_value(&reader, symbol);
        if (rf_pass(&reader, symbol) != 1) return 0;
        if (is_wanted) blocks[at][0] = (int16_t)dc;
        const rf_table *table = scan->layout[at].ac;
        if (!(is_wanted ? rf_decode_block(&reader, table, blocks[at]) : rf_skip_block(&reader, table))) return 0;
    }
    scan->reader = reader;
    if (++scan->column == scan->columns) scan->column = 0;
    return reader.next - (reader.count >> 3) <= scan->end;
}

/* Setting up */

enum { RF_BASELINE_FRAME = 0xC0, RF_EXTENDED_FRAME = 0xC1, RF_TABLES = 0xC4, RF_SCAN = 0xDA, RF_RESTARTS = 0xDD };

typedef struct { /* where a file's header has these segments' contents */
    const uint8_t *frame, *scan, *tables[2][4];
} rf_segments;

/* Find the segments in a file's header. Return whether they are those of one baseline scan with no restart markers. */
static int rf_find_segments(rf_segments *found, const uint8_t *at, const uint8_t *end) {
    for (at += 2; end - at >= 4 && at[0] == 0xFF;) {
        const uint8_t *content = at + 4;
        ptrdiff_t size = (at[2] << 8 | at[3]) - 2;
        int has_size = at[1] >= 0xC0 && (at[1] < 0xD0 || at[1] > 0xD9) && at[1] != 0xFF;
        if (!has_size || size < 0 || size > end - content) return 0;
        if (at[1] == RF_BASELINE_FRAME || at[1] == RF_EXTENDED_FRAME) {
            if (size < 6 || content[0] != 8 || size != 6 + 3 * content[5]) return 0;
            found->frame = content;
        } else if (at[1] == RF_TABLES) {
            for (ptrdiff_t used = 0, codes; used < size; used += 17 + codes) {
                const uint8_t *table = content + used;
                if (size - used < 17 || table[0] & ~0x13) return 0;
                codes = 0;
                for (int length = 1; length <= 16; length++) codes += table[length];
                if (codes > size - used - 17) return 0;
                found->tables[table[0] >> 4][table[0] & 3] = table + 1;
            }
        } else if (at[1] == RF_RESTARTS) {
            if (size != 2 || content[0] || content[1]) return 0;
        } else if (at[1] == RF_SCAN) {
            found->scan = content;
            return found->frame && content + size == end && size == 4 + 2 * found->frame[5];
        }
        at = content + size;
    }
    return 0;
}

/* Work out which table each block of an MCU uses, and make those. Return whether that went well. */
static int rf_lay_out(rf_scan *scan, const rf_segments *found) {
    int components = found->frame[5], is_made[2][4] = {{0}};
    if (components != 1 && components != 3) return 0;
    for (int component = 0; component < components; component++) {
        const uint8_t *in_frame = found->frame + 6 + 3 * component, *in_scan = found->scan + 1 + 2 * component;
        int across = in_frame[1] >> 4, blocks = across * (in_frame[1] & 15);
        int ids[2] = {in_scan[1] >> 4, in_scan[1] & 15}, most_blocks = components == 1 ? 1 : RF_MOST_BLOCKS;
        if (in_frame[0] != in_scan[0] || !blocks || scan->blocks + blocks > most_blocks) return 0;
        for (int is_ac = 0; is_ac < 2; is_ac++) {
            int id = ids[is_ac];
            if (id > 3 || !found->tables[is_ac][id]) return 0;
            if (is_made[is_ac][id]) continue;
            if (!rf_make_table(&scan->tables[is_ac][id], found->tables[is_ac][id], is_ac)) return 0;
            is_made[is_ac][id] = 1;
        }
        for (; blocks; blocks--, scan->blocks++) {
            scan->layout[scan->blocks].dc = &scan->tables[0][ids[0]];
            scan->layout[scan->blocks].ac = &scan->tables[1][ids[1]];
            scan->layout[scan->blocks].component = component;
        }
        if (8u * across > scan->mcu_width) scan->mcu_width = 8u * across;
    }
    scan->columns = ((found->frame[3] << 8 | found->frame[4]) + scan->mcu_width - 1) / scan->mcu_width;
    return 1;
}

/* Copy coded data up to the first marker, without the 0 that follows each byte FF in it. Return the copy's end. */
static uint8_t *rf_unstuff(uint8_t *to, const uint8_t *from, const uint8_t *end) {
    for (const uint8_t *stop; (stop = memchr(from, 0xFF, (size_t)(end - from))); from = stop + 2) {
        memcpy(to, from, (size_t)(stop - from));
        to += stop - from;
        if (stop + 1 == end || stop[1]) break;
        *to++ = 0xFF;
    }
    return to;
}

/* Return the state for decoding a file whose header ends at `coded`, for the caller to free, or else NULL. */
static rf_scan *rf_open_scan(const uint8_t *file, const uint8_t *coded, const uint8_t *end) {
    rf_segments found = {0};
    rf_scan *scan;
    if (!rf_find_segments(&found, file, coded)) return NULL;
    if (!(scan = malloc(sizeof *scan + (size_t)(end - coded) + RF_PADDING))) return NULL;
    memset(scan, 0, offsetof(rf_scan, tables));
    if (!rf_lay_out(scan, &found)) {
        free(scan);
        return NULL;
    }
    uint8_t *copy_end = rf_unstuff(scan->coded, coded, end);
    memset(copy_end, 0, RF_PADDING);
    scan->reader.next = scan->coded;
    scan->end = copy_end;
    return scan;
}
