/* A shuffle that needs no memory: a Feistel network over the next power of two, applied again
 * until the result is in range. */
#include "kernel.h"

#define ROUNDS 6
#define LEAST_BITS 6 /* narrower halves give visibly uneven shuffles */

static inline uint64_t round_function(uint64_t half, uint64_t key)
{
    uint64_t bits = (half + key) * 0xBF58476D1CE4E5B9u;
    return ((bits ^ bits >> 32) * 0x94D049BB133111EBu) >> 32;
}

void permute_items(uint64_t *items, size_t size, uint64_t count, uint64_t key)
{
    unsigned bits = LEAST_BITS;
    while (count > (uint64_t)1 << bits)
        bits++;
    unsigned low_bits = bits / 2;
    uint64_t low_mask = ((uint64_t)1 << low_bits) - 1, high_mask = ((uint64_t)1 << (bits - low_bits)) - 1;
    for (size_t i = 0; i < size; i++)
        do {
            uint64_t high = items[i] >> low_bits, low = items[i] & low_mask, round_key = key;
            for (int round = 0; round < ROUNDS; round += 2) {
                high ^= round_function(low, round_key += 0x9E3779B97F4A7C15u) & high_mask;
                low ^= round_function(high, round_key += 0x9E3779B97F4A7C15u) & low_mask;
            }
            items[i] = high << low_bits | low;
        } while (items[i] >= count);
}
