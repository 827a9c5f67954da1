/* Random numbers from counters, and the boxes that are drawn with them. twin_random.py is their specification. */
#include <math.h>

#include "images.h"

#define UNIT 0x1p-52

static inline uint64_t scramble(uint64_t number, uint64_t key)
{
    uint64_t bits = number * 0x9E3779B97F4A7C15u + key;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return (bits ^ bits >> 31) >> 1;
}

static inline double uniform(uint64_t position, uint64_t key) { return ((double)(scramble(position, key) >> 11) + 0.5) * UNIT; }

void draw_for_place(uint64_t place, uint64_t key, double *draws, size_t count)
{
    for (size_t i = 0; i < count; i++)
        draws[i] = uniform(i, scramble(place, key));
}

static inline int64_t rounded(double value) { return (int64_t)fmin(value + 0.5, 0x1p62); }

Box draw_box(const double draws[3], Size size, BoxRules rules)
{
    uint64_t key = scramble((uint64_t)(draws[0] / UNIT), 0);
    double area = (double)size.height * (double)size.width, spread = log(rules.widest / rules.narrowest);
    for (uint64_t attempt = 0; attempt < rules.attempts; attempt++) {
        double share = rules.least + (rules.most - rules.least) * uniform(2 * attempt, key);
        double ratio = rules.narrowest * exp(spread * uniform(2 * attempt + 1, key));
        int64_t width = rounded(sqrt(area * share * ratio)), height = rounded((double)width / ratio);
        if (height > 0 && height <= size.height && width > 0 && width <= size.width)
            return (Box){(int64_t)(draws[1] * (double)(size.height - height + 1)),
                         (int64_t)(draws[2] * (double)(size.width - width + 1)), height, width};
    }
    int64_t height = max(min(size.height, rounded((double)size.width * (1 / rules.narrowest))), 1);
    int64_t width = max(min(size.width, rounded((double)size.height * rules.widest)), 1);
    return (Box){(size.height - height + 1) / 2, (size.width - width + 1) / 2, height, width};
}
