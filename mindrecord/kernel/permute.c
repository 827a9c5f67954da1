/* A shuffle that needs no memory: a Feistel network over the next power of two, applied again
 * until the result is in range. */
#include "kernel.h"

#define ROUNDS 6
#define BLOCK 256
#define LEAST_BITS 6 /* narrower halves give visibly uneven shuffles */
#define ROUND_STEP 0x9E3779B97F4A7C15u
#define RUN_STEP 0xD1342543DE82EF95u

typedef struct {
    uint64_t count, low_mask, high_mask;
    unsigned low_bits;
} Network;

static Network network_for(uint64_t count)
{
    unsigned bits = LEAST_BITS;
    while (count > (uint64_t)1 << bits)
        bits++;
    unsigned low_bits = bits / 2;
    return (Network){count, ((uint64_t)1 << low_bits) - 1, ((uint64_t)1 << (bits - low_bits)) - 1, low_bits};
}

static inline uint64_t round_function(uint64_t half, uint64_t key, unsigned round)
{
    uint64_t bits = (half + key + round * ROUND_STEP) * 0xBF58476D1CE4E5B9u;
    return ((bits ^ bits >> 32) * 0x94D049BB133111EBu) >> 32;
}

static inline uint64_t step(Network network, uint64_t item, uint64_t key)
{
    uint64_t high = item >> network.low_bits, low = item & network.low_mask;
    for (unsigned round = 1; round < ROUNDS; round += 2) {
        high ^= round_function(low, key, round) & network.high_mask;
        low ^= round_function(high, key, round + 1) & network.low_mask;
    }
    return high << network.low_bits | low;
}

static inline uint64_t forwards(Network network, uint64_t item, uint64_t key)
{
    do
        item = step(network, item, key);
    while (item >= network.count);
    return item;
}

static inline uint64_t backwards(Network network, uint64_t item, uint64_t key)
{
    do {
        uint64_t high = item >> network.low_bits, low = item & network.low_mask;
        for (unsigned round = ROUNDS; round > 0; round -= 2) {
            low ^= round_function(high, key, round) & network.low_mask;
            high ^= round_function(low, key, round - 1) & network.high_mask;
        }
        item = high << network.low_bits | low;
    } while (item >= network.count);
    return item;
}

__attribute__((always_inline)) static inline void permute_blocks(uint64_t *items, size_t size, uint64_t count, uint64_t key)
{
    Network network = network_for(count);
    /* A block takes each round together. No item then waits for its own last round, and there is no
     * branch to guess, so the processor overlaps them. */
    for (size_t first = 0; first < size; first += BLOCK) {
        uint64_t high[BLOCK], low[BLOCK];
        size_t pending[BLOCK], left = 0;
        for (; left < BLOCK && first + left < size; left++) {
            pending[left] = first + left;
            high[left] = items[first + left] >> network.low_bits;
            low[left] = items[first + left] & network.low_mask;
        }
        while (left) {
            for (unsigned round = 1; round < ROUNDS; round += 2) {
                for (size_t i = 0; i < left; i++)
                    high[i] ^= round_function(low[i], key, round) & network.high_mask;
                for (size_t i = 0; i < left; i++)
                    low[i] ^= round_function(high[i], key, round + 1) & network.low_mask;
            }
            size_t before = left;
            left = 0;
            for (size_t i = 0; i < before; i++) {
                uint64_t item = items[pending[i]] = high[i] << network.low_bits | low[i];
                pending[left] = pending[i];
                high[left] = high[i];
                low[left] = low[i];
                left += item >= count;
            }
        }
    }
}

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2")))
#define has_wide() __builtin_cpu_supports("avx2")
#else
#define WIDE
#define has_wide() false
#endif

/* The same loops, which the compiler vectorises if it may use these instructions. */
WIDE static void permute_wide(uint64_t *items, size_t size, uint64_t count, uint64_t key)
{
    permute_blocks(items, size, count, key);
}

void permute_items(uint64_t *items, size_t size, uint64_t count, uint64_t key)
{
    if (has_wide())
        permute_wide(items, size, count, key);
    else
        permute_blocks(items, size, count, key);
}

void permute_in_runs(uint64_t *items, size_t size, uint64_t count, uint64_t key, bool inverse)
{
    Network network = network_for(count);
    for (size_t i = 0; i < size; i++) {
        uint64_t run = items[i] / count, item = items[i] % count, run_key = key + run * RUN_STEP;
        items[i] = run * count + (inverse ? backwards : forwards)(network, item, run_key);
    }
}
