/* CRC32C, with the processor's own instruction where it has one. */
#include "kernel.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define has_hardware() __builtin_cpu_supports("sse4.2")
#define step8(crc, word) _mm_crc32_u64(crc, word)
#define step1(crc, byte) _mm_crc32_u8(crc, byte)
#elif defined(__aarch64__) && (defined(__ARM_FEATURE_CRC32) || defined(__linux__))
#include <arm_acle.h>
#ifdef __ARM_FEATURE_CRC32
#define HARDWARE
#define has_hardware() true
#else
#include <sys/auxv.h>
#define HARDWARE __attribute__((target("+crc")))
#define has_hardware() ((getauxval(AT_HWCAP) & HWCAP_CRC32) != 0)
#endif
#define step8(crc, word) __crc32cd(crc, word)
#define step1(crc, byte) __crc32cb(crc, byte)
#endif

#define POLYNOMIAL 0x82F63B78u

static uint32_t byte_table[256];

static uint32_t update_by_table(uint32_t state, const uint8_t *at, size_t size)
{
    while (size--)
        state = byte_table[(state ^ *at++) & 255] ^ (state >> 8);
    return state;
}

static uint32_t (*update)(uint32_t, const uint8_t *, size_t) = update_by_table;

#ifdef HARDWARE
/* The instruction takes three cycles but can start on each, so three lanes run side by side.
 * A CRC is linear: lanes are joined by advancing one over a lane of zeros, and XOR. */
#define LANE 256

static uint32_t lane_table[4][256];

static inline uint32_t skip_lane(uint32_t state)
{
    return lane_table[0][state & 255] ^ lane_table[1][state >> 8 & 255] ^
           lane_table[2][state >> 16 & 255] ^ lane_table[3][state >> 24];
}

HARDWARE static uint32_t update_by_hardware(uint32_t state, const uint8_t *at, size_t size)
{
    for (; size >= 3 * LANE; at += 3 * LANE, size -= 3 * LANE) {
        uint64_t first = state, second = 0, third = 0;
        for (size_t i = 0; i < LANE; i += 8) {
            first = step8(first, load64(at + i));
            second = step8(second, load64(at + LANE + i));
            third = step8(third, load64(at + 2 * LANE + i));
        }
        state = skip_lane(skip_lane(first) ^ second) ^ third;
    }
    for (; size >= 8; at += 8, size -= 8)
        state = step8(state, load64(at));
    while (size--)
        state = step1(state, *at++);
    return state;
}
#endif

bool crc32c_setup(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t state = byte;
        for (int bit = 0; bit < 8; bit++)
            state = (state >> 1) ^ (state & 1 ? POLYNOMIAL : 0);
        byte_table[byte] = state;
    }
#ifdef HARDWARE
    if (has_hardware()) {
        static const uint8_t zeros[LANE];
        for (int place = 0; place < 4; place++)
            for (uint32_t byte = 0; byte < 256; byte++)
                lane_table[place][byte] = update_by_hardware(byte << 8 * place, zeros, LANE);
        update = update_by_hardware;
        return true;
    }
#endif
    return false;
}

uint32_t crc32c(uint32_t crc, const uint8_t *at, size_t size) { return ~update(~crc, at, size); }
