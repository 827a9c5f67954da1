/* The kernel's loops for image operators. twin_images.py and twin_random.py are their specification. */
#ifndef MINDRECORD_IMAGES_H
#define MINDRECORD_IMAGES_H

#include <stdlib.h>

#include "kernel.h"

typedef struct {
    int64_t height, width;
} Size;

typedef struct {
    int64_t top, left, height, width;
} Box;

/* Rows of pixels in memory. Nothing from `end` on may be read. */
typedef struct {
    const uint8_t *at, *end;
    size_t stride;
} Pixels;

/* Memory that serves one image after another. */
typedef struct {
    void *at;
    size_t size;
} Scratch;

static inline void *reserve(Scratch *memory, size_t size)
{
    if (size > memory->size) {
        free(memory->at);
        memory->at = malloc(size);
        memory->size = memory->at ? size : 0;
    }
    return memory->at;
}

static inline int64_t min(int64_t one, int64_t other) { return one < other ? one : other; }
static inline int64_t max(int64_t one, int64_t other) { return one > other ? one : other; }

/* jpeg.c. `module` is the path of a library that is linked with libjpeg-turbo. */
bool jpeg_link(const char *module);
Size jpeg_size(Bytes file);
typedef enum { JPEG_SOUND, JPEG_DOUBTFUL, JPEG_CORRUPT } Verdict;
Verdict jpeg_judge(Bytes file);
Fault jpeg_decode(Bytes file, Size size, Box box, Scratch *memory, Pixels *pixels);

/* resize.c. It makes the lines of `part` of an image that is resized `from` one size `to` another. */
typedef struct {
    Size from, to;
    Box part;
    size_t channels;
    /* The box of the original that is needed. The caller then points `pixels` at it. */
    Box needed;
    Pixels pixels;

    struct Tap *taps;
    int16_t *widened[2];
    int64_t widened_row[2];
} Resizer;

void resize_setup(void);
bool resize_start(Resizer *resizer, Scratch *memory);
void resize_line(Resizer *resizer, int64_t row, uint8_t *line);

/* random.c */
typedef struct {
    double least, most, narrowest, widest;
    uint64_t attempts;
} BoxRules;

void draw_for_place(uint64_t place, uint64_t key, double *draws, size_t count);
Box draw_box(const double draws[3], Size size, BoxRules rules);

/* render.c */
#define JPEG_FILE (-1)

typedef struct {
    int64_t source, start;
    Size size;
    Box box;
    Size resized;
    Box window;
    int64_t mirrored;
} Plan;

typedef enum { CONSTANT, EDGE, REFLECT, SYMMETRIC } Border;

/* What all the images of a call share. */
typedef struct {
    Border border;
    Bytes fill;           /* a pixel, so its size is the number of channels */
    const uint8_t *table; /* 256 items for each channel, or NULL */
    size_t item_size;
    bool planar;
    Scratch decoded, lines, taps;
} Renderer;

bool plan_is_sound(const Plan *plan, Bytes source, size_t channels);
Fault render_image(Renderer *renderer, const Plan *plan, Bytes source, uint8_t *out);
void renderer_free(Renderer *renderer);

#endif
