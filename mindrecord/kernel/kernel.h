/* The kernel's loops. They know nothing of Python, so they run without the GIL.
 *
 * A loop that reads stored bytes returns NULL, or the reason why the record is bad.
 * twin.py is the specification of each. */
#ifndef MINDRECORD_KERNEL_H
#define MINDRECORD_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel needs a little-endian machine."
#endif

typedef const char *Fault;

typedef struct {
    const uint8_t *at;
    size_t size;
} Bytes;

static inline uint32_t load32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline void store32(uint8_t *at, uint32_t value) { memcpy(at, &value, sizeof value); }
static inline void store64(uint8_t *at, uint64_t value) { memcpy(at, &value, sizeof value); }

/* crc32c.c. The set-up functions choose instructions, and return whether they found fast ones. */
bool crc32c_setup(void);
uint32_t crc32c(uint32_t crc, const uint8_t *at, size_t size);

/* packing.c. Items are int32 or int64, as `item_size` says. */
bool packing_setup(void);
size_t packed_bound(size_t count, size_t item_size);
size_t pack_ints(const uint8_t *items, size_t count, size_t item_size, uint8_t *out);
Fault packed_count(Bytes packed, size_t *count);
Fault unpack_ints(Bytes packed, size_t count, size_t item_size, uint8_t *out);

/* permute.c. `count` is from 1 to 2^63, and for permute_items every item must be below it. */
void permute_items(uint64_t *items, size_t size, uint64_t count, uint64_t key);
void permute_in_runs(uint64_t *items, size_t size, uint64_t count, uint64_t key, bool inverse);

/* msgpack.c */
typedef struct {
    Bytes name;
    char kind;      /* a struct code: i, q, f or d; or s, for cells that are Bytes */
    uint8_t *cells; /* one for each row */
    size_t filled;  /* one more than the last row that held this field */
    uint64_t key, key_mask; /* a name of under 8 bytes as it is stored, and its bits in a word */
} Column;

Column new_column(Bytes name, char kind, uint8_t *cells);
size_t cell_size(char kind);
/* The columns are sorted by name. */
Fault decode_map(Bytes payload, size_t row, Column *columns, size_t count);

#endif
