/* Storing a double as a narrower float, rounded to the nearest with ties to even.
 *
 * Each function returns 0 for a value that it leaves to NumPy: one that is not exact although it must be, a finite one
 * above the type's greatest, and a NaN, whose bits NumPy chooses.
 */
#ifndef RECORDFMT_FLOATS_H
#define RECORDFMT_FLOATS_H

#include <float.h>
#include <math.h>

#include "machine.h"

static inline int rf_to_float32(uint8_t *to, double wide, int rounding) {
    if (!(fabs(wide) <= FLT_MAX || isinf(wide))) return 0;
    float narrow = (float)wide;
    memcpy(to, &narrow, 4);
    return rounding || narrow == wide;
}

static inline int rf_to_float16(uint8_t *to, double wide, int rounding) {
    double size = fabs(wide);
    uint64_t bits = rf_load64((const uint8_t *)&size), half = 0x7C00;
    int exact = 1;
    if (size < 0x1p-14) { /* a subnormal, which is a whole number of steps of 2^-24 */
        double steps = rint(size * 0x1p24);
        half = (uint64_t)steps;
        exact = steps == size * 0x1p24;
    } else if (size <= 65504) { /* 42 bits of the fraction go, and the exponent's bias changes from 1023 to 15 */
        half = ((bits + ((uint64_t)1 << 41) - 1 + (bits >> 42 & 1)) >> 42) - ((1023 - 15) << 10);
        exact = bits << 22 == 0;
    } else if (!isinf(wide)) {
        return 0;
    }
    rf_store(to, half | (signbit(wide) ? 0x8000 : 0), 2);
    return rounding || exact;
}

static inline int rf_to_bfloat16(uint8_t *to, double wide, int rounding) {
    if (!(fabs(wide) <= 0x1.FEp127 || isinf(wide))) return 0;
    float narrow = (float)wide;
    uint32_t bits = rf_load32((const uint8_t *)&narrow), rest = bits & 0xFFFF;
    /* This is a tie only after the first rounding, so the result depends on whether ml_dtypes rounds once or twice. */
    if (rest == 0x8000 && narrow != wide) return 0;
    rf_store(to, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16, 2);
    return rounding || (rest == 0 && narrow == wide);
}

#endif
