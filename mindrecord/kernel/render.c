/* Takes an image through its plan a line at a time, so that no step makes an image of its own. */
#include "images.h"

#define MOST_SIDE ((int64_t)1 << 24) /* up to here, a float holds every position */
#define MOST_CHANNELS 64             /* with it, an offset in a line fits 32 bits */
#define MOST_DECODED ((int64_t)1 << 27)
#define IN_BORDER (-1)
#define NO_MEMORY "there is not enough memory for the image"

static bool is_side(int64_t side) { return side >= 1 && side <= MOST_SIDE; }
static bool is_near(int64_t start) { return start >= -MOST_SIDE && start <= MOST_SIDE; }
static bool is_within(int64_t start, int64_t side, int64_t whole) { return start >= 0 && is_side(side) && start <= whole - side; }

bool plan_is_sound(const Plan *plan, Bytes source, size_t channels)
{
    Size size = plan->size;
    Box box = plan->box, window = plan->window;
    if (channels < 1 || channels > MOST_CHANNELS || !is_side(size.height) || !is_side(size.width) ||
        !is_within(box.top, box.height, size.height) || !is_within(box.left, box.width, size.width) ||
        !is_side(plan->resized.height) || !is_side(plan->resized.width) || !is_near(window.top) ||
        !is_near(window.left) || !is_side(window.height) || !is_side(window.width))
        return false;
    int64_t area = size.height * size.width;
    if (plan->start == JPEG_FILE)
        return channels == 3 && area <= MOST_DECODED;
    return plan->start >= 0 && plan->start <= (int64_t)source.size - area * (int64_t)channels;
}

/* Which of `side` pixels shows at `position`, which may lie outside them. */
static inline int64_t shown_at(int64_t position, int64_t side, Border border)
{
    if (position >= 0 && position < side)
        return position;
    if (border == CONSTANT)
        return IN_BORDER;
    if (border == EDGE || side == 1)
        return position < 0 ? 0 : side - 1;
    int64_t period = 2 * (border == REFLECT ? side - 1 : side), phase = (position % period + period) % period;
    return phase < side ? phase : period - phase - (border == SYMMETRIC);
}

/* The run of pixels that show along one axis of a window. If none does, any one will do. */
static void find_shown(int64_t start, int64_t count, int64_t side, Border border, int64_t *first, int64_t *length)
{
    int64_t least = side - 1, most = 0;
    for (int64_t position = start; position < start + count; position++) {
        int64_t shown = shown_at(position, side, border);
        if (shown != IN_BORDER)
            least = min(least, shown), most = max(most, shown);
    }
    *first = least;
    *length = max(most - least, 0) + 1;
}

/* `offsets` says where in `line` each pixel of the result is. `step` is from channel to channel. */
static inline __attribute__((always_inline)) void
look_up(const uint8_t *restrict line, const int32_t *restrict offsets, size_t width, const uint8_t *restrict table,
        uint8_t *restrict out, size_t step, size_t channels, size_t item_size, bool planar)
{
    for (size_t x = 0; x < width; x++, out += item_size * (planar ? 1 : channels))
        for (size_t c = 0; c < channels; c++)
            memcpy(out + c * (planar ? step : item_size), table + (256 * c + line[offsets[x] + c]) * item_size, item_size);
}

static void write_line(const Renderer *renderer, const uint8_t *line, const int32_t *offsets, Box window, uint8_t *out)
{
    size_t width = (size_t)window.width, channels = renderer->fill.size, item_size = renderer->item_size;
    size_t plane = (size_t)window.height * width * item_size;
    /* With constants for the usual forms, the compiler makes a tight loop of each. */
#define LOOK_UP(CHANNELS, ITEM_SIZE, PLANAR) \
    else if (channels == (CHANNELS) && item_size == (ITEM_SIZE) && renderer->planar == (PLANAR)) \
        look_up(line, offsets, width, renderer->table, out, plane, CHANNELS, ITEM_SIZE, PLANAR);
#define LOOK_UP_ITEMS(ITEM_SIZE) \
    LOOK_UP(3, ITEM_SIZE, true) LOOK_UP(3, ITEM_SIZE, false) LOOK_UP(1, ITEM_SIZE, renderer->planar) \
    LOOK_UP(channels, ITEM_SIZE, renderer->planar)
#define COPY(CHANNELS) \
    else if (!renderer->table && channels == (CHANNELS)) \
        for (size_t x = 0; x < width; x++) \
            memcpy(out + x * (CHANNELS), line + offsets[x], CHANNELS);
    if (!offsets)
        memcpy(out, line, width * channels);
    COPY(1) COPY(3) COPY(4) COPY(12) COPY(channels)
    LOOK_UP_ITEMS(4) LOOK_UP_ITEMS(1) LOOK_UP_ITEMS(2) LOOK_UP_ITEMS(8)
}

/* The pixels of `part` of the plan's box. */
static Fault fetch(Renderer *renderer, const Plan *plan, Bytes source, Box part, Pixels *pixels)
{
    part.top += plan->box.top;
    part.left += plan->box.left;
    if (plan->start == JPEG_FILE)
        return jpeg_decode(source, plan->size, part, &renderer->decoded, pixels);
    size_t channels = renderer->fill.size, stride = (size_t)plan->size.width * channels;
    const uint8_t *corner = source.at + plan->start + (size_t)part.top * stride + (size_t)part.left * channels;
    *pixels = (Pixels){corner, source.at + source.size, stride};
    return NULL;
}

Fault render_image(Renderer *renderer, const Plan *plan, Bytes source, uint8_t *out)
{
    Box window = plan->window, shown;
    Size whole = plan->resized;
    Border border = renderer->border;
    find_shown(window.top, window.height, whole.height, border, &shown.top, &shown.height);
    find_shown(window.left, window.width, whole.width, border, &shown.left, &shown.width);

    size_t channels = renderer->fill.size, width = (size_t)window.width, shown_bytes = (size_t)shown.width * channels;
    Resizer resizer = {.from = {plan->box.height, plan->box.width}, .to = whole, .part = shown, .channels = channels, .needed = shown};
    bool resizes = whole.height != plan->box.height || whole.width != plan->box.width;
    int32_t *offsets = reserve(&renderer->lines, width * sizeof *offsets + 2 * (shown_bytes + channels));
    if (!offsets || (resizes && !resize_start(&resizer, &renderer->taps)))
        return NO_MEMORY;
    Fault fault = fetch(renderer, plan, source, resizer.needed, &resizer.pixels);
    if (fault)
        return fault;

    /* A line has the fill as one more pixel, so the border needs no loop of its own. */
    uint8_t *own_line = (uint8_t *)(offsets + width), *border_line = own_line + shown_bytes + channels;
    bool has_fill = false, is_straight = !renderer->table;
    for (size_t x = 0; x < width; x++) {
        int64_t column = shown_at(window.left + (int64_t)(plan->mirrored ? width - 1 - x : x), whole.width, border);
        offsets[x] = (int32_t)(column == IN_BORDER ? shown_bytes : (size_t)(column - shown.left) * channels);
        has_fill |= column == IN_BORDER;
        is_straight &= (size_t)offsets[x] == x * channels;
    }
    for (size_t at = 0; at < shown_bytes + channels; at++)
        border_line[at] = at < channels ? renderer->fill.at[at] : border_line[at - channels];
    memcpy(own_line + shown_bytes, renderer->fill.at, channels);

    size_t out_stride = width * renderer->item_size * (renderer->planar ? 1 : channels);
    for (int64_t y = 0; y < window.height; y++, out += out_stride) {
        int64_t row = shown_at(window.top + y, whole.height, border);
        const uint8_t *line = own_line;
        if (row == IN_BORDER) {
            line = border_line;
        } else if (resizes) {
            resize_line(&resizer, row, own_line);
        } else {
            line = resizer.pixels.at + (size_t)(row - shown.top) * resizer.pixels.stride;
            if (has_fill)
                line = memcpy(own_line, line, shown_bytes);
        }
        write_line(renderer, line, is_straight ? NULL : offsets, window, out);
    }
    return NULL;
}

void renderer_free(Renderer *renderer)
{
    free(renderer->decoded.at);
    free(renderer->lines.at);
    free(renderer->taps.at);
}
