/* JPEG files, decoded by the libjpeg-turbo that Pillow has loaded.
 *
 * No wrapper with wheels for both processors can skip rows and columns, or take many files without
 * the GIL. The library is found at run time, so building needs none of its headers. Whatever it
 * warns of is refused here, and so left to Pillow. */
#include <dlfcn.h>
#include <setjmp.h>
#include <string.h>

#include "images.h"

#define MARGIN 4 /* colour is interpolated from neighbours, which a crop's edge would lack */
#define RGB 2    /* JCS_RGB */
#define FIRST_RESTART 0xD0
#define END_OF_IMAGE 0xD9
#define MESSAGE_SIZE 200 /* JMSG_LENGTH_MAX */
#define CORRUPT "Corrupt JPEG data"
#define UNUSUAL "the JPEG file is damaged, or of an unusual kind"

typedef struct Decoder Decoder;

typedef struct {
    void (*error_exit)(Decoder *);
    void (*emit_message)(Decoder *, int level);
    void (*output_message)(Decoder *);
    void (*format_message)(Decoder *, char text[MESSAGE_SIZE]);
    void *others[30];
    jmp_buf escape;
    Verdict *verdict;
} Errors;

/* The start of jpeg_decompress_struct, which has not changed since version 6b, and room for the rest. */
struct Decoder {
    Errors *errors;
    void *managers[3];
    int state[2];
    const Bytes *unread;
    unsigned width, height;
    int components, colour_space, out_colour_space;
    unsigned scale_numerator, scale_denominator;
    void *others[128];
};

static struct {
    Errors *(*std_error)(Errors *);
    void (*CreateDecompress)(Decoder *, int version, size_t size);
    void (*destroy_decompress)(Decoder *);
    void (*mem_src)(Decoder *, const uint8_t *, unsigned long);
    int (*read_header)(Decoder *, int require_image);
    int (*has_multiple_scans)(Decoder *);
    int (*start_decompress)(Decoder *);
    void (*crop_scanline)(Decoder *, unsigned *left, unsigned *width);
    unsigned (*skip_scanlines)(Decoder *, unsigned);
    unsigned (*read_scanlines)(Decoder *, uint8_t **, unsigned);
    int (*finish_decompress)(Decoder *);
} jpeg;

/* The library refuses any version and size of the struct but its own. */
typedef struct {
    int version;
    size_t size;
} Abi;

static const Abi KNOWN_ABIS[] = {{62, 632}, {80, 656}};
static const Abi *linked;

static void escape(Decoder *decoder) { longjmp(decoder->errors->escape, 1); }

static void escape_on_warning(Decoder *decoder, int level)
{
    if (level < 0)
        escape(decoder);
}

/* Each file gets a new decoder, as a used one would lend its tables to a file that lacks them. */
static Fault with_decoder(const Abi *abi, Bytes file, void (*work)(Decoder *, void *), void *argument)
{
    Errors errors;
    Decoder decoder = {.errors = jpeg.std_error(&errors)};
    errors.error_exit = escape;
    errors.emit_message = escape_on_warning;
    if (setjmp(errors.escape)) {
        jpeg.destroy_decompress(&decoder);
        return UNUSUAL;
    }
    jpeg.CreateDecompress(&decoder, abi->version, abi->size);
    if (work) {
        jpeg.mem_src(&decoder, file.at, file.size);
        jpeg.read_header(&decoder, true);
        if (decoder.components != 1 && decoder.components != 3)
            escape(&decoder);
        work(&decoder, argument);
    }
    jpeg.destroy_decompress(&decoder);
    return NULL;
}

bool jpeg_link(const char *module)
{
    void *library = linked ? NULL : dlopen(module, RTLD_LAZY);
#define FIND(name) (*(void **)&jpeg.name = dlsym(library, "jpeg_" #name))
    if (library && FIND(std_error) && FIND(CreateDecompress) && FIND(destroy_decompress) && FIND(mem_src) &&
        FIND(read_header) && FIND(has_multiple_scans) && FIND(start_decompress) && FIND(crop_scanline) &&
        FIND(skip_scanlines) && FIND(read_scanlines) && FIND(finish_decompress))
        for (size_t i = 0; i < sizeof KNOWN_ABIS / sizeof *KNOWN_ABIS; i++)
            if (!with_decoder(&KNOWN_ABIS[i], (Bytes){0}, NULL, NULL))
                linked = &KNOWN_ABIS[i];
    return linked;
}

static void read_size(Decoder *decoder, void *size) { *(Size *)size = (Size){decoder->height, decoder->width}; }

Size jpeg_size(Bytes file)
{
    Size size = {0};
    if (linked)
        with_decoder(linked, file, read_size, &size);
    return size;
}

/* Whether a scan runs up to the end marker. Decoding stops below a crop, and would not find out. */
static bool is_whole(Bytes scan)
{
    const uint8_t *at = scan.at, *end = scan.at + scan.size;
    while ((at = memchr(at, 0xFF, (size_t)(end - at))) && ++at < end)
        if (*at && (*at & ~7) != FIRST_RESTART)
            return *at == END_OF_IMAGE;
    return false;
}

typedef struct {
    Size size;
    Box box;
    Scratch *memory;
    Pixels *pixels;
} Crop;

static void read_crop(Decoder *decoder, void *argument)
{
    const Crop *crop = argument;
    Box box = crop->box;
    if (decoder->height != crop->size.height || decoder->width != crop->size.width)
        escape(decoder);
    /* A file of several scans is read to its end at once, and may be smoothed across whole blocks. */
    bool has_scans = jpeg.has_multiple_scans(decoder);
    int64_t margin = has_scans ? crop->size.width : MARGIN;
    if (!has_scans && !is_whole(*decoder->unread))
        escape(decoder);
    decoder->out_colour_space = RGB;
    jpeg.start_decompress(decoder);

    unsigned left = (unsigned)max(box.left - margin, 0);
    unsigned width = (unsigned)min(box.left + box.width + margin, crop->size.width) - left;
    jpeg.crop_scanline(decoder, &left, &width); /* It moves the left edge to that of a block. */
    size_t stride = 3 * (size_t)width;
    uint8_t *line = reserve(crop->memory, stride * (size_t)box.height);
    if (!line)
        escape(decoder);
    *crop->pixels = (Pixels){line + 3 * (box.left - left), line + stride * (size_t)box.height, stride};
    jpeg.skip_scanlines(decoder, (unsigned)box.top);
    for (int64_t row = 0; row < box.height; row++, line += stride)
        if (jpeg.read_scanlines(decoder, &line, 1) != 1)
            escape(decoder);
}

Fault jpeg_decode(Bytes file, Size size, Box box, Scratch *memory, Pixels *pixels)
{
    return linked ? with_decoder(linked, file, read_crop, &(Crop){size, box, memory, pixels}) : UNUSUAL;
}

/* Messages have no fixed numbers, so their text must tell. Stray bytes between segments lose nothing. */
static void judge_warning(Decoder *decoder, int level)
{
    if (level >= 0)
        return;
    char text[MESSAGE_SIZE];
    decoder->errors->format_message(decoder, text);
    bool has_lost_data = !strncmp(text, CORRUPT, strlen(CORRUPT)) && !strstr(text, "extraneous");
    *decoder->errors->verdict = has_lost_data ? JPEG_CORRUPT : JPEG_DOUBTFUL;
    if (has_lost_data)
        escape(decoder);
}

/* At an eighth of the size, every coded bit is still read, but few pixels are computed. */
static void read_to_end(Decoder *decoder, void *verdict)
{
    uint8_t pixels[3 * (UINT16_MAX / 8 + 1)], *line = pixels;
    decoder->errors->emit_message = judge_warning;
    decoder->errors->verdict = verdict;
    decoder->scale_numerator = 1;
    decoder->scale_denominator = 8;
    jpeg.start_decompress(decoder);
    for (unsigned row = 0; row < decoder->height; row += 8)
        if (jpeg.read_scanlines(decoder, &line, 1) != 1)
            escape(decoder);
    jpeg.finish_decompress(decoder);
}

Verdict jpeg_judge(Bytes file)
{
    Verdict verdict = JPEG_SOUND;
    bool has_failed = !linked || with_decoder(linked, file, read_to_end, &verdict);
    return has_failed && verdict == JPEG_SOUND ? JPEG_DOUBTFUL : verdict;
}
