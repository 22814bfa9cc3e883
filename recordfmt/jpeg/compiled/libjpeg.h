/* Decoding a region of a JPEG file with a libjpeg-turbo that is found at run time.
 *
 * Nothing is linked and no header of the library is needed, so this builds wherever there is a C compiler. In return it
 * must state the layout of the library's two public structs. Only their leading members are used, which are the same
 * in every version of the ABI (62, 70 and 80). The library itself says how large the whole is.
 *
 * The library reports a failure by calling a function that must not return, so each entry point here has a setjmp.
 */

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "huffman.h"

enum { RF_GREY = 1, RF_RGB = 2, RF_YCBCR = 3 }; /* J_COLOR_SPACE */
enum { RF_ROWS_PER_CALL = 16 };                 /* the library gives at most one row of blocks anyway */

typedef struct rf_decompress rf_decompress;

typedef struct { /* jpeg_error_mgr */
    void (*error_exit)(rf_decompress *);
    void (*emit_message)(rf_decompress *, int level);
    void (*other_methods[3])(void);
    int message_code;
    int message_numbers[20];
    void *rest[16];
} rf_errors;

typedef struct { /* the start of jpeg_source_mgr */
    const uint8_t *next;
    size_t left;
} rf_source;

struct rf_decompress { /* jpeg_decompress_struct */
    rf_errors *errors;
    void *memory, *progress, *client_data;
    int is_decompressor, global_state;
    rf_source *source;
    unsigned image_width, image_height;
    int components, color_space, out_color_space;
    unsigned scale_numerator, scale_denominator;
    double output_gamma;
    int decoding_options[12];
    unsigned output_width, output_height;
    int out_color_components, output_components;
    void *rest[192];
};

typedef struct { /* in the order of FUNCTIONS in ../__init__.py */
    rf_errors *(*std_error)(rf_errors *);
    void (*create)(rf_decompress *, int version, size_t size);
    void (*destroy)(rf_decompress *);
    void (*mem_src)(rf_decompress *, const uint8_t *, unsigned long);
    int (*read_header)(rf_decompress *, int require_image);
    int (*start)(rf_decompress *);
    void (*crop_scanline)(rf_decompress *, unsigned *left, unsigned *width);
    unsigned (*skip_scanlines)(rf_decompress *, unsigned rows);
    unsigned (*read_scanlines)(rf_decompress *, uint8_t **rows, unsigned count);
} rf_functions;

typedef struct {
    rf_decompress state; /* first, so that the library's pointer to it is one to the whole */
    rf_errors errors;
    jmp_buf failure;
    const uint8_t *file;
    rf_scan *scan; /* if huffman.h decodes this file's codes */
} rf_jpeg;

/* The start of jpeg_entropy_decoder, to which the fifth pointer from the end of jpeg_decompress_struct points. It is
 * not public, so it is touched only in the versions that ../__init__.py lists. */
typedef struct {
    void (*start_pass)(rf_decompress *);
    int (*decode_mcu)(rf_decompress *, int16_t **blocks);
} rf_entropy;

static rf_functions rf_library;
static int rf_library_version;
static size_t rf_state_size;

static void rf_on_error(rf_decompress *state) { longjmp(((rf_jpeg *)state)->failure, 1); }

/* A warning means that the file is irregular, as when it ends early. The caller then lets Pillow judge it. */
static void rf_on_message(rf_decompress *state, int level) {
    if (level < 0) rf_on_error(state);
}

static void rf_prepare(rf_jpeg *jpeg) {
    jpeg->state.errors = rf_library.std_error(&jpeg->errors);
    jpeg->errors.error_exit = rf_on_error;
    jpeg->errors.emit_message = rf_on_message;
}

/* Return the number that the library expected, as it says when it refuses to create a decoder. */
static int rf_expected(rf_jpeg *jpeg, int version) {
    rf_prepare(jpeg);
    if (setjmp(jpeg->failure)) return jpeg->errors.message_numbers[0];
    rf_library.create(&jpeg->state, version, 0);
    return 0;
}

/* Use the library with these functions from now on. Return whether its structs can be those above. */
static int rf_jpeg_link(void **functions) {
    static rf_jpeg trial;
    memcpy(&rf_library, functions, sizeof rf_library);
    rf_library_version = rf_expected(&trial, 0);
    if (rf_library_version != 62 && rf_library_version != 70 && rf_library_version != 80) return 0;
    rf_state_size = (size_t)rf_expected(&trial, rf_library_version);
    return rf_state_size > offsetof(rf_decompress, rest) && rf_state_size <= sizeof(rf_decompress);
}

/* Return whether the coded data is followed by the marker that ends an image, which that data cannot itself contain.
 * Decoding stops at a region's last row, so without this a file that was cut short would fail only for some crops. */
static int rf_has_end(const uint8_t *coded, size_t size) {
    const uint8_t *end = coded + size;
    if (size >= 2 && end[-2] == 0xFF && end[-1] == 0xD9) return 1;
    for (const uint8_t *at = coded; (at = memchr(at, 0xFF, (size_t)(end - at))) && at + 1 < end; at++)
        if (at[1] == 0xD9) return 1;
    return 0;
}

/* Read a file's header into a zeroed rf_jpeg. Return whether it is a whole JPEG that the library can give as RGB. */
static int rf_jpeg_open(rf_jpeg *jpeg, const uint8_t *file, size_t size) {
    rf_decompress *state = &jpeg->state;
    jpeg->file = file;
    rf_prepare(jpeg);
    if (setjmp(jpeg->failure)) return 0;
    rf_library.create(state, rf_library_version, rf_state_size);
    rf_library.mem_src(state, file, (unsigned long)size);
    rf_library.read_header(state, 1);
    if (state->color_space < RF_GREY || state->color_space > RF_YCBCR) return 0;
    return rf_has_end(state->source->next, state->source->left);
}

static void rf_jpeg_close(rf_jpeg *jpeg) {
    if (jpeg->state.memory) rf_library.destroy(&jpeg->state);
    free(jpeg->scan);
    jpeg->scan = NULL;
}

static int rf_on_mcu(rf_decompress *state, int16_t **blocks) {
    if (!rf_decode_mcu(((rf_jpeg *)state)->scan, blocks)) rf_on_error(state);
    return 1;
}

/* Have the library get its coefficients from huffman.h, for these columns of the reduced image. */
static void rf_take_over_huffman(rf_jpeg *jpeg, unsigned reduction, unsigned left, unsigned width) {
    rf_entropy *entropy;
    memcpy(&entropy, (char *)&jpeg->state + rf_state_size - 5 * sizeof(void *), sizeof entropy);
    entropy->decode_mcu = rf_on_mcu;
    jpeg->scan->first_wanted = left * reduction / jpeg->scan->mcu_width;
    jpeg->scan->last_wanted = (left + width - 1) * reduction / jpeg->scan->mcu_width;
}

/* Begin to decode some columns of the image at 1/reduction of its size. The library widens them to the left, to the
 * edge of a block, and this sets `left` and `width` to what it chose. Return whether it went well. */
static int rf_jpeg_start(rf_jpeg *jpeg, int own_huffman, unsigned reduction, unsigned *left, unsigned *width) {
    rf_decompress *state = &jpeg->state;
    if (setjmp(jpeg->failure)) return 0;
    state->out_color_space = RF_RGB;
    state->scale_numerator = 1;
    state->scale_denominator = reduction;
    const uint8_t *coded = state->source->next;
    if (own_huffman) jpeg->scan = rf_open_scan(jpeg->file, coded, coded + state->source->left);
    rf_library.start(state);
    /* A lossless JPEG cannot be reduced. */
    if (state->output_width != (state->image_width + reduction - 1) / reduction) return 0;
    if (state->output_height != (state->image_height + reduction - 1) / reduction) return 0;
    if (*width < state->output_width) rf_library.crop_scanline(state, left, width);
    if (jpeg->scan) rf_take_over_huffman(jpeg, reduction, *left, *width);
    return state->output_components == 3 && state->output_width == *width;
}

/* Decode `height` rows from row `top` on into `pixels`, with no gaps. Return whether it went well. */
static int rf_jpeg_read(rf_jpeg *jpeg, unsigned top, unsigned height, uint8_t *pixels) {
    rf_decompress *state = &jpeg->state;
    if (setjmp(jpeg->failure)) return 0;
    if (top && rf_library.skip_scanlines(state, top) != top) return 0;
    for (unsigned done = 0, got; done < height; done += got) {
        uint8_t *rows[RF_ROWS_PER_CALL];
        unsigned wanted = height - done < RF_ROWS_PER_CALL ? height - done : RF_ROWS_PER_CALL;
        for (unsigned row = 0; row < wanted; row++) rows[row] = pixels + (size_t)(done + row) * state->output_width * 3;
        if (!(got = rf_library.read_scanlines(state, rows, wanted))) return 0;
    }
    return 1;
}
