/* Packed int arrays: a count, 2-bit width codes, then each item in its own width. */
#include "kernel.h"

#define BAD_LENGTH "a packed array does not match its length"

static inline size_t code_bytes(size_t count) { return (count + 3) / 4; }

/* Includes room for the eight-byte store of the last item. */
size_t packed_bound(size_t count, size_t item_size)
{
    return 4 + code_bytes(count) + count * item_size + 8;
}

size_t pack_ints(const uint8_t *items, size_t count, size_t item_size, uint8_t *out)
{
    uint8_t *codes = out + 4, *at = codes + code_bytes(count);
    unsigned four_codes = 0;
    store32(out, __builtin_bswap32((uint32_t)count));
    for (size_t i = 0; i < count; i++) {
        int64_t value = item_size == 4 ? (int32_t)load32(items + 4 * i) : (int64_t)load64(items + 8 * i);
        uint64_t magnitude = (uint64_t)(value ^ (value >> 63));
        unsigned code = (magnitude > INT8_MAX) + (magnitude > INT16_MAX) + (magnitude > INT32_MAX);
        store64(at, (uint64_t)value);
        at += (size_t)1 << code;
        four_codes = four_codes << 2 | code;
        if (i % 4 == 3)
            codes[i / 4] = (uint8_t)four_codes;
    }
    if (count % 4)
        codes[count / 4] = (uint8_t)(four_codes << 2 * (4 - count % 4));
    return (size_t)(at - out);
}

/* Every item takes a byte at least, so a count that passes is safe to allocate. */
Fault packed_count(Bytes packed, size_t *count)
{
    if (packed.size < 4)
        return BAD_LENGTH;
    *count = __builtin_bswap32(load32(packed.at));
    return code_bytes(*count) + *count > packed.size - 4 ? BAD_LENGTH : NULL;
}

/* One code byte describes four items. While none is 8 bytes wide, a byte shuffle spreads them
 * over four 32-bit lanes, and (x ^ sign) - sign extends their signs. */
static struct {
    uint8_t shuffle[16];
    uint32_t sign[4];
} plans[256];
static uint8_t quad_bytes[256]; /* 0 where an item is 8 bytes wide */
static bool use_vectors;

#if defined(__x86_64__)
#include <smmintrin.h>
#define VECTORS __attribute__((target("sse4.1")))
#define has_vectors() __builtin_cpu_supports("sse4.1")

VECTORS static inline void unpack_quad(const uint8_t *at, uint8_t code, size_t item_size, uint8_t *out)
{
    __m128i shuffle = _mm_loadu_si128((const __m128i *)plans[code].shuffle);
    __m128i sign = _mm_loadu_si128((const __m128i *)plans[code].sign);
    __m128i lanes = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)at), shuffle);
    lanes = _mm_sub_epi32(_mm_xor_si128(lanes, sign), sign);
    if (item_size == 4) {
        _mm_storeu_si128((__m128i *)out, lanes);
    } else {
        _mm_storeu_si128((__m128i *)out, _mm_cvtepi32_epi64(lanes));
        _mm_storeu_si128((__m128i *)out + 1, _mm_cvtepi32_epi64(_mm_srli_si128(lanes, 8)));
    }
}
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTORS
#define has_vectors() true

static inline void unpack_quad(const uint8_t *at, uint8_t code, size_t item_size, uint8_t *out)
{
    uint32x4_t sign = vld1q_u32(plans[code].sign);
    uint32x4_t spread = vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(at), vld1q_u8(plans[code].shuffle)));
    int32x4_t lanes = vreinterpretq_s32_u32(vsubq_u32(veorq_u32(spread, sign), sign));
    if (item_size == 4) {
        vst1q_u8(out, vreinterpretq_u8_s32(lanes));
    } else {
        vst1q_u8(out, vreinterpretq_u8_s64(vmovl_s32(vget_low_s32(lanes))));
        vst1q_u8(out + 16, vreinterpretq_u8_s64(vmovl_high_s32(lanes)));
    }
}
#else
#define VECTORS
#define has_vectors() false
#define unpack_quad(at, code, item_size, out) ((void)0)
#endif

/* Unpacks quads until one needs the plain loop, and returns how many it did. */
VECTORS static size_t unpack_quads(const uint8_t *codes, size_t quads, const uint8_t **cursor,
                                   const uint8_t *end, size_t item_size, uint8_t *out)
{
    const uint8_t *at = *cursor;
    size_t done = 0;
    for (; done < quads && end - at >= 16; done++) {
        uint8_t code = codes[done], size = quad_bytes[code];
        if (!size)
            break;
        unpack_quad(at, code, item_size, out + 4 * item_size * done);
        at += size;
    }
    *cursor = at;
    return done;
}

Fault unpack_ints(Bytes packed, size_t count, size_t item_size, uint8_t *out)
{
    const uint8_t *codes = packed.at + 4, *at = codes + code_bytes(count), *end = packed.at + packed.size;
    bool too_wide = false;
    for (size_t i = 0; i < count; i++) {
        if (use_vectors && i % 4 == 0) {
            i += 4 * unpack_quads(codes + i / 4, (count - i) / 4, &at, end, item_size, out + i * item_size);
            if (i == count)
                break;
        }
        size_t width = (size_t)1 << (codes[i / 4] >> (6 - 2 * (i % 4)) & 3), left = (size_t)(end - at);
        if (width > left)
            return BAD_LENGTH;
        uint64_t bits = 0;
        if (left >= 8)
            bits = load64(at);
        else
            memcpy(&bits, at, width);
        at += width;
        int64_t value = (int64_t)(bits << (64 - 8 * width)) >> (64 - 8 * width);
        if (item_size == 8) {
            store64(out + 8 * i, (uint64_t)value);
        } else {
            too_wide |= value != (int32_t)value;
            store32(out + 4 * i, (uint32_t)value);
        }
    }
    return at != end ? BAD_LENGTH : too_wide ? "a number does not fit its type" : NULL;
}

bool packing_setup(void)
{
    for (unsigned code = 0; code < 256; code++) {
        unsigned size = 0;
        bool narrow = true;
        for (unsigned lane = 0; lane < 4; lane++) {
            unsigned width = 1u << (code >> (6 - 2 * lane) & 3);
            narrow &= width <= 4;
            for (unsigned byte = 0; byte < 4; byte++)
                plans[code].shuffle[4 * lane + byte] = byte < width ? (uint8_t)(size + byte) : 0x80;
            plans[code].sign[lane] = narrow ? 1u << (8 * width - 1) : 0;
            size += width;
        }
        quad_bytes[code] = narrow ? (uint8_t)size : 0;
    }
    return use_vectors = has_vectors();
}
