/* Bilinear resizing of bytes, a line at a time. It rounds as OpenCV does, and so as MindSpore does. */
#include <math.h>

#include "images.h"

#define ONE 2048 /* the sum of two weights */
#define SPARE 8  /* items that a vector may write past the end of a line */

/* Two neighbours along an axis, and their weights. */
typedef struct Tap {
    int32_t first, second;
    int16_t weights[2];
} Tap;

static Tap tap_at(int64_t position, int64_t from, int64_t to, bool is_column)
{
    float centre = (float)(((double)position + 0.5) * (1 / ((double)to / (double)from)) - 0.5);
    int64_t whole = (int64_t)(centre + 1.0) - 1;
    float share = is_column && (whole < 0 || whole >= from - 1) ? 0 : centre - (float)whole;
    return (Tap){(int32_t)min(max(whole, 0), from - 1), (int32_t)min(whole + 1, from - 1),
                 {(int16_t)rintf((1 - share) * ONE), (int16_t)rintf(share * ONE)}};
}

static bool use_vectors;

#if defined(__x86_64__)
#include <tmmintrin.h>
#define has_vectors() __builtin_cpu_supports("ssse3")

/* One pixel's three sums. Where its neighbours are the same pixel, the second weighs nothing. */
__attribute__((target("ssse3"))) static inline __m128i mix(const uint8_t *line, const Tap *tap)
{
    const __m128i pairs = _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1);
    __m128i both = _mm_shuffle_epi8(_mm_loadl_epi64((const __m128i *)(line + tap->first)), pairs);
    return _mm_srai_epi32(_mm_madd_epi16(both, _mm_set1_epi32((int)load32((const uint8_t *)tap->weights))), 4);
}

/* Returns how many pixels it has made: those whose eight bytes lie before `end`. */
__attribute__((target("ssse3"))) static int64_t widen_rgb(const uint8_t *line, const uint8_t *end, const Tap *taps,
                                                          int64_t count, int16_t *out)
{
    const __m128i close_up = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, -1, -1, -1, -1);
    while (count && taps[count - 1].first + 8 > end - line)
        count--;
    int64_t x = 0;
    for (; x + 2 <= count; x += 2) {
        __m128i two = _mm_packs_epi32(mix(line, &taps[x]), mix(line, &taps[x + 1]));
        _mm_storeu_si128((__m128i *)(out + 3 * x), _mm_shuffle_epi8(two, close_up));
    }
    return x;
}
#else
#define has_vectors() false
#define widen_rgb(...) 0
#endif

void resize_setup(void) { use_vectors = has_vectors(); }

static inline void widen(const uint8_t *restrict line, const Tap *taps, int64_t x, int64_t count, size_t channels,
                         int16_t *restrict out)
{
    for (; x < count; x++) {
        Tap tap = taps[x];
        for (size_t c = 0; c < channels; c++)
            out[(size_t)x * channels + c] =
                (int16_t)((line[tap.first + c] * tap.weights[0] + line[tap.second + c] * tap.weights[1]) >> 4);
    }
}

/* A row of the original at the new width. Neighbouring rows are kept, one odd and one even. */
static const int16_t *widened(Resizer *resizer, int64_t row)
{
    int16_t *out = resizer->widened[row % 2];
    if (resizer->widened_row[row % 2] == row)
        return out;
    resizer->widened_row[row % 2] = row;
    const uint8_t *line = resizer->pixels.at + (size_t)(row - resizer->needed.top) * resizer->pixels.stride;
    const Tap *taps = resizer->taps;
    int64_t count = resizer->part.width;
    if (resizer->channels == 3)
        widen(line, taps, use_vectors ? widen_rgb(line, resizer->pixels.end, taps, count, out) : 0, count, 3, out);
    else
        widen(line, taps, 0, count, resizer->channels, out);
    return out;
}

bool resize_start(Resizer *resizer, Scratch *memory)
{
    Size from = resizer->from, to = resizer->to;
    Box part = resizer->part;
    size_t count = (size_t)part.width, items = count * resizer->channels + SPARE;
    Tap *taps = resizer->taps = reserve(memory, count * sizeof(Tap) + 2 * items * sizeof(int16_t));
    if (!taps)
        return false;
    for (size_t i = 0; i < 2; i++) {
        resizer->widened[i] = (int16_t *)(taps + count) + i * items;
        resizer->widened_row[i] = -1;
    }
    int64_t top = tap_at(part.top, from.height, to.height, false).first;
    int64_t bottom = tap_at(part.top + part.height - 1, from.height, to.height, false).second;
    int32_t left = tap_at(part.left, from.width, to.width, true).first;
    int32_t right = tap_at(part.left + part.width - 1, from.width, to.width, true).second;
    resizer->needed = (Box){top, left, bottom + 1 - top, right + 1 - left};
    for (size_t x = 0; x < count; x++) {
        taps[x] = tap_at(part.left + (int64_t)x, from.width, to.width, true);
        taps[x].first = (taps[x].first - left) * (int32_t)resizer->channels;
        taps[x].second = (taps[x].second - left) * (int32_t)resizer->channels;
    }
    return true;
}

void resize_line(Resizer *resizer, int64_t row, uint8_t *restrict line)
{
    Tap tap = tap_at(row, resizer->from.height, resizer->to.height, false);
    const int16_t *upper = widened(resizer, tap.first), *lower = widened(resizer, tap.second);
    size_t items = (size_t)resizer->part.width * resizer->channels;
    for (size_t i = 0; i < items; i++) {
        int16_t above = (int16_t)(upper[i] * tap.weights[0] >> 16), below = (int16_t)(lower[i] * tap.weights[1] >> 16);
        line[i] = (uint8_t)((uint16_t)(above + below + 2) >> 2);
    }
}
