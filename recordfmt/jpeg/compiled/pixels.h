/* Copying RGB pixels from a mirrored or turned view. NumPy does that a byte at a time, at ten times the cost. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static void rf_copy_pixels(uint8_t *to, const uint8_t *from, ptrdiff_t height, ptrdiff_t width, ptrdiff_t row_step,
                           ptrdiff_t column_step) {
    for (ptrdiff_t row = 0; row < height; row++, to += 3 * width) {
        const uint8_t *line = from + row * row_step;
        ptrdiff_t column = 0;
        if (column_step == 3) {
            memcpy(to, line, (size_t)(3 * width));
            continue;
        }
        if (column_step == -3 && width > 2) {
            /* One move of four bytes is quicker than two of three. The spare byte that it reads is of the pixel before,
             * and the one that it writes is of the next, so only the first and the last pixel cannot be moved so. */
            memcpy(to, line, 3);
            for (column = 1; column < width - 1; column++) memcpy(to + 3 * column, line - 3 * column, 4);
        }
        for (; column < width; column++) memcpy(to + 3 * column, line + column * column_step, 3);
    }
}
