/* Raw payloads, each one MessagePack map, decoded straight into columns. */
#include "kernel.h"

#define MALFORMED "the scalar fields are malformed"
#define WRONG_TYPE "a scalar field holds another type than the schema says"
#define TOO_WIDE "a number does not fit its type"

typedef enum { SIGNED, UNSIGNED, REAL, TEXT, MAP, ARRAY, OTHER } Type;

typedef struct {
    Type type;
    uint64_t number; /* an integer's bits, or how many items a map or an array has */
    double real;
    Bytes text;
} Token;

static inline bool take(Bytes *rest, uint64_t size, Bytes *taken)
{
    if (size > rest->size)
        return false;
    *taken = (Bytes){rest->at, size};
    *rest = (Bytes){rest->at + size, rest->size - size};
    return true;
}

static inline bool take_number(Bytes *rest, size_t width, uint64_t *number)
{
    bool roomy = rest->size >= 8;
    Bytes digits;
    if (!take(rest, width, &digits))
        return false;
    if (roomy) {
        *number = __builtin_bswap64(load64(digits.at)) >> (64 - 8 * width);
    } else {
        *number = 0;
        for (size_t i = 0; i < width; i++)
            *number = *number << 8 | digits.at[i];
    }
    return true;
}

static bool take_sized(Bytes *rest, size_t width, size_t extra, Bytes *taken)
{
    uint64_t size;
    return take_number(rest, width, &size) && take(rest, size + extra, taken);
}

static inline __attribute__((always_inline)) bool next_token(Bytes *rest, Token *token)
{
    Bytes first;
    if (!take(rest, 1, &first))
        return false;
    uint8_t tag = *first.at;
    switch (tag) {
    case 0xa0 ... 0xbf:
        token->type = TEXT;
        return take(rest, tag & 31, &token->text);
    case 0xd9 ... 0xdb:
        token->type = TEXT;
        return take_sized(rest, 1u << (tag - 0xd9), 0, &token->text);
    case 0x00 ... 0x7f:
    case 0xe0 ... 0xff:
        token->type = SIGNED;
        token->number = (uint64_t)(int8_t)tag;
        return true;
    case 0xcc ... 0xcf:
        token->type = UNSIGNED;
        return take_number(rest, 1u << (tag - 0xcc), &token->number);
    case 0xd0 ... 0xd3: {
        unsigned width = 1u << (tag - 0xd0), spare = 64 - 8 * width;
        if (!take_number(rest, width, &token->number))
            return false;
        token->type = SIGNED;
        token->number = (uint64_t)((int64_t)(token->number << spare) >> spare);
        return true;
    }
    case 0xca ... 0xcb: {
        union { uint64_t bits; float narrow; double wide; } real;
        if (!take_number(rest, 4u << (tag - 0xca), &real.bits))
            return false;
        token->type = REAL;
        token->real = tag == 0xca ? real.narrow : real.wide;
        return true;
    }
    case 0x80 ... 0x9f:
        token->type = tag < 0x90 ? MAP : ARRAY;
        token->number = tag & 15;
        return true;
    case 0xdc ... 0xdf:
        token->type = tag < 0xde ? ARRAY : MAP;
        return take_number(rest, 2u << (tag & 1), &token->number);
    }
    /* The rest can only be the value of a key that the schema does not have. */
    token->type = OTHER;
    switch (tag) {
    case 0xc4 ... 0xc6:
        return take_sized(rest, 1u << (tag - 0xc4), 0, &token->text);
    case 0xc7 ... 0xc9:
        return take_sized(rest, 1u << (tag - 0xc7), 1, &token->text);
    case 0xd4 ... 0xd8:
        return take(rest, 1 + (1u << (tag - 0xd4)), &token->text);
    default:
        return tag != 0xc1;
    }
}

static inline uint64_t children(const Token *token)
{
    return token->type == MAP ? 2 * token->number : token->type == ARRAY ? token->number : 0;
}

/* A count in place of recursion, so that no nesting can overflow the stack. */
static bool skip_tokens(Bytes *rest, uint64_t pending)
{
    for (Token token = {0}; pending; pending += children(&token) - 1)
        if (pending > rest->size || !next_token(rest, &token))
            return false;
    return true;
}

size_t cell_size(char kind)
{
    switch (kind) {
    case 'i': case 'f': return 4;
    case 'q': case 'd': return 8;
    case 's': return sizeof(Bytes);
    default: return 0;
    }
}

static inline Fault fill(Column *column, size_t row, const Token *value)
{
    int64_t integer = (int64_t)value->number;
    column->filled = row + 1;
    if (column->kind == 's') {
        ((Bytes *)column->cells)[row] = value->text;
        return value->type == TEXT ? NULL : WRONG_TYPE;
    }
    if (column->kind == 'f' || column->kind == 'd') {
        if (value->type > REAL)
            return WRONG_TYPE;
        double real = value->type == REAL ? value->real
                      : value->type == SIGNED ? (double)integer : (double)value->number;
        if (column->kind == 'f')
            ((float *)column->cells)[row] = (float)real;
        else
            ((double *)column->cells)[row] = real;
        return NULL;
    }
    if (value->type > UNSIGNED)
        return WRONG_TYPE;
    if ((value->type == UNSIGNED && integer < 0) || (column->kind == 'i' && integer != (int32_t)integer))
        return TOO_WIDE;
    if (column->kind == 'i')
        ((int32_t *)column->cells)[row] = (int32_t)integer;
    else
        ((int64_t *)column->cells)[row] = integer;
    return NULL;
}

static inline int compare(Bytes one, Bytes other)
{
    int order = memcmp(one.at, other.at, one.size < other.size ? one.size : other.size);
    return order ? order : (one.size > other.size) - (one.size < other.size);
}

/* Takes the next key if it is the short name of `column`, as it nearly always is. */
static inline bool take_name(Bytes *rest, const Column *column)
{
    if (rest->size < 8 || !column->key_mask || (load64(rest->at) & column->key_mask) != column->key)
        return false;
    *rest = (Bytes){rest->at + 1 + column->name.size, rest->size - 1 - column->name.size};
    return true;
}

Column new_column(Bytes name, char kind, uint8_t *cells)
{
    Column column = {.name = name, .kind = kind, .cells = cells};
    if (name.size < 8) {
        memcpy(&column.key, name.at, name.size);
        column.key = column.key << 8 | 0xa0 | name.size;
        column.key_mask = UINT64_MAX >> 8 * (7 - name.size);
    }
    return column;
}

/* Keys are sorted as a rule, so the search starts at the column after the last one found. */
static inline Column *find(Bytes key, Column *columns, size_t count, size_t *guess)
{
    for (size_t low = 0, high = count, at = *guess < count ? *guess : count - 1; low < high; at = (low + high) / 2) {
        int order = compare(key, columns[at].name);
        if (order == 0) {
            *guess = at + 1;
            return &columns[at];
        }
        if (order < 0)
            high = at;
        else
            low = at + 1;
    }
    return NULL;
}

Fault decode_map(Bytes rest, size_t row, Column *columns, size_t count)
{
    Token map = {0}, key = {0}, value = {0};
    if (!next_token(&rest, &map) || map.type != MAP)
        return MALFORMED;
    size_t guess = 0;
    for (uint64_t pair = 0; pair < map.number; pair++) {
        Column *column;
        if (guess < count && take_name(&rest, &columns[guess]))
            column = &columns[guess++];
        else if (next_token(&rest, &key) && key.type == TEXT)
            column = find(key.text, columns, count, &guess);
        else
            return MALFORMED;
        if (!next_token(&rest, &value) || (children(&value) && !skip_tokens(&rest, children(&value))))
            return MALFORMED;
        Fault fault = column ? fill(column, row, &value) : NULL;
        if (fault)
            return fault;
    }
    if (rest.size)
        return MALFORMED;
    for (size_t i = 0; i < count; i++)
        if (columns[i].filled != row + 1)
            return "a scalar field is missing";
    return NULL;
}
