/* The kernel as a Python module: arguments, memory and the GIL. twin.py documents each function. */
#include "module.h"

#include "images.h"

#define PREFIX 8          /* the length before an entry, and before a field of a shared blob */
#define PLACES 24         /* a row of the row table, less its checksums */
#define NO_CHECKSUM (-1)
#define CACHE_LINE 64
#define RUN 1536          /* bytes that are copied and then summed: two rounds of the three CRC lanes */
#define AHEAD 64          /* rows whose memory is asked for together */
#define COPIES_AHEAD 16
#define OUTSIDE "the record lies outside the file"
#define BAD_LENGTH "the record does not match its length"

static PyObject *BadRecord;

PyObject *bad_record(Py_ssize_t position, Fault fault)
{
    OWNED arguments = Py_BuildValue("ns", position, fault);
    if (arguments)
        PyErr_SetObject(BadRecord, arguments);
    return NULL;
}

PyObject *bad_call(const char *message)
{
    PyErr_SetString(PyExc_ValueError, message);
    return NULL;
}

static uint8_t *bytes_of(PyObject *array) { return (uint8_t *)PyByteArray_AS_STRING(array); }
static PyObject *new_buffer(size_t size) { return PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size); }

bool divides(const Py_buffer *sizes, size_t unit, const Py_buffer *data)
{
    size_t left = (size_t)data->len;
    for (Py_ssize_t i = 0; i < words(sizes); i++) {
        uint64_t size = ((const uint64_t *)sizes->buf)[i];
        if (size > left / unit)
            return false;
        left -= size * unit;
    }
    return left == 0;
}

/* The bytes of a memoryview in a tuple; anything else counts as empty. Safe without the GIL,
 * because the caller holds the tuple and never releases the views. */
static Bytes view_at(PyObject *views, uint64_t i)
{
    if (i >= (uint64_t)PyTuple_GET_SIZE(views) || !PyMemoryView_Check(PyTuple_GET_ITEM(views, i)))
        return (Bytes){NULL, 0};
    const Py_buffer *buffer = PyMemoryView_GET_BUFFER(PyTuple_GET_ITEM(views, i));
    return (Bytes){buffer->buf, (size_t)buffer->len};
}

static bool slice(Bytes whole, uint64_t offset, uint64_t size, Bytes *part)
{
    if (!whole.at || offset > whole.size || size > whole.size - offset)
        return false;
    *part = (Bytes){whole.at + offset, size};
    return true;
}

typedef struct {
    Py_ssize_t count;
    int64_t *shard, *offset, *size, *checksum;
} Spans;

static Spans spans_of(const Py_buffer *buffer)
{
    Py_ssize_t count = words(buffer) / 4;
    int64_t *at = buffer->buf;
    return (Spans){count, at, at + count, at + 2 * count, at + 3 * count};
}

/* Reading */

/* Leaves in `spans` where the row's place is in its shard's table, and asks memory for that. */
static Fault find_place(PyObject *tables, const int64_t *starts, const size_t *strides, int64_t row, Spans spans, Py_ssize_t i)
{
    size_t shard = 0, shards = (size_t)PyTuple_GET_SIZE(tables);
    if (row < starts[0] || row >= starts[shards])
        return "there is no such row";
    for (size_t left = shards; left > 1; left -= left / 2)
        shard += left / 2 & -(size_t)(starts[shard + left / 2] <= row);
    Bytes place;
    size_t stride = strides[shard];
    if (stride < PLACES || !slice(view_at(tables, shard), (uint64_t)(row - starts[shard]) * stride, stride, &place))
        return OUTSIDE;
    spans.shard[i] = (int64_t)shard;
    spans.offset[i] = (int64_t)(uintptr_t)place.at;
    __builtin_prefetch(place.at);
    return NULL;
}

/* Reads that place, and asks memory for the start of the entry. */
static void find_entry(PyObject *files, const size_t *strides, size_t part, Spans spans, Py_ssize_t i)
{
    const uint8_t *place = (const uint8_t *)(uintptr_t)spans.offset[i];
    bool has_checksum = part < (strides[spans.shard[i]] - PLACES) / 4;
    spans.offset[i] = (int64_t)load64(place + (part ? 8 : 0));
    spans.size[i] = load32(place + (part ? 20 : 16));
    spans.checksum[i] = has_checksum ? (int64_t)load32(place + PLACES + 4 * part) : NO_CHECKSUM;
    __builtin_prefetch((const void *)((uintptr_t)view_at(files, (uint64_t)spans.shard[i]).at + (uintptr_t)spans.offset[i]));
}

static Fault narrow_to_part(PyObject *files, size_t part, size_t blob_fields, Spans spans, Py_ssize_t i)
{
    Bytes file = view_at(files, (uint64_t)spans.shard[i]), entry, found;
    if (!slice(file, (uint64_t)spans.offset[i], (uint64_t)spans.size[i], &entry))
        return OUTSIDE;
    if (entry.size < PREFIX || load64(entry.at) != entry.size - PREFIX)
        return BAD_LENGTH;
    Bytes rest = found = (Bytes){entry.at + PREFIX, entry.size - PREFIX};
    for (size_t field = 0; blob_fields > 1 && field < part; field++) {
        if (rest.size < PREFIX || !slice(rest, PREFIX, __builtin_bswap64(load64(rest.at)), &found))
            return BAD_LENGTH;
        rest = (Bytes){found.at + found.size, rest.size - PREFIX - found.size};
    }
    spans.offset[i] = found.at - file.at;
    spans.size[i] = (int64_t)found.size;
    return NULL;
}

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *files, *tables;
    BUFFER(starts); BUFFER(rows); BUFFER(out);
    Py_ssize_t part, blob_fields;
    if (!PyArg_ParseTuple(args, "O!O!y*y*nnw*", &PyTuple_Type, &files, &PyTuple_Type, &tables, &starts,
                          &rows, &part, &blob_fields, &out))
        return NULL;
    Spans spans = spans_of(&out);
    if (words(&starts) != PyTuple_GET_SIZE(tables) + 1 || words(&rows) != spans.count || part < 0)
        return bad_call("the arguments of locate do not agree");
    const int64_t *start = starts.buf;
    SCRATCH(size_t, strides, PyTuple_GET_SIZE(tables));
    if (!strides)
        return PyErr_NoMemory();
    Fault fault = NULL;
    Py_ssize_t i = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t shard = 0; shard < PyTuple_GET_SIZE(tables); shard++)
        if (start[shard + 1] > start[shard])
            strides[shard] = view_at(tables, (uint64_t)shard).size / (size_t)(start[shard + 1] - start[shard]);
    /* Each step waits for memory, so it is taken for several rows before the next one is. */
    for (Py_ssize_t first = 0; first < spans.count && !fault; first += AHEAD) {
        Py_ssize_t end = Py_MIN(first + AHEAD, spans.count);
        for (i = first; i < end && !fault; i++)
            fault = find_place(tables, start, strides, ((const int64_t *)rows.buf)[i], spans, i);
        if (fault)
            break;
        for (i = first; i < end; i++)
            find_entry(files, strides, (size_t)part, spans, i);
        for (i = first; i < end && !fault; i++)
            fault = narrow_to_part(files, (size_t)part, (size_t)blob_fields, spans, i);
    }
    Py_END_ALLOW_THREADS
    return fault ? bad_record(i - 1, fault) : Py_NewRef(Py_None);
}

/* While one run is summed, memory is asked for the next, which after the last is `upcoming`. */
static uint32_t copy_and_sum(uint8_t *to, Bytes from, Bytes upcoming)
{
    if (from.size < RUN / 2)
        return crc32c(0, memcpy(to, from.at, from.size), from.size);
    uint32_t crc = 0;
    for (size_t done = 0; done < from.size; done += RUN) {
        size_t run = Py_MIN(from.size - done, RUN), left = from.size - done - run;
        memcpy(to + done, from.at + done, run);
        Bytes next = left ? (Bytes){from.at + done + run, left} : upcoming;
        for (size_t at = 0; at < Py_MIN(next.size, RUN); at += CACHE_LINE)
            __builtin_prefetch(next.at + at);
        crc = crc32c(crc, to + done, run);
    }
    return crc;
}

typedef struct {
    Bytes from;
    uint8_t *to;
} Copy;

static bool plan_copies(PyObject *files, Spans spans, Copy *copies)
{
    if (!copies)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < spans.count; i++) {
        Bytes file = view_at(files, (uint64_t)spans.shard[i]);
        if (!slice(file, (uint64_t)spans.offset[i], (uint64_t)spans.size[i], &copies[i].from))
            return bad_record(i, OUTSIDE);
    }
    return true;
}

/* Its start and its end, which may lie in two pages. The processor foresees the rest. */
static inline void prefetch(Bytes part)
{
    __builtin_prefetch(part.at);
    __builtin_prefetch(part.at + Py_MIN(part.size, CACHE_LINE));
    __builtin_prefetch(part.at + part.size);
}

/* Runs the copies, and returns a new reference to `result` if every checksum holds. */
static PyObject *run_copies(const Copy *copies, Spans spans, bool verify, PyObject *result)
{
    Py_ssize_t i;
    Py_BEGIN_ALLOW_THREADS
    for (i = 0; i < spans.count; i++) {
        if (i + COPIES_AHEAD < spans.count)
            prefetch(copies[i + COPIES_AHEAD].from);
        if (!verify || spans.checksum[i] == NO_CHECKSUM)
            memcpy(copies[i].to, copies[i].from.at, copies[i].from.size);
        else if (copy_and_sum(copies[i].to, copies[i].from, copies[i + 1].from) != spans.checksum[i])
            break;
    }
    Py_END_ALLOW_THREADS
    return i < spans.count ? bad_record(i, "the checksum does not match") : Py_NewRef(result);
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *files;
    BUFFER(located);
    int verify;
    if (!PyArg_ParseTuple(args, "O!y*p", &PyTuple_Type, &files, &located, &verify))
        return NULL;
    Spans spans = spans_of(&located);
    SCRATCH(Copy, copies, spans.count);
    if (!plan_copies(files, spans, copies))
        return NULL;
    size_t total = 0;
    for (Py_ssize_t i = 0; i < spans.count; i++)
        total += copies[i].from.size;
    OWNED joined = new_buffer(total);
    if (!joined)
        return NULL;
    uint8_t *to = bytes_of(joined);
    for (Py_ssize_t i = 0; i < spans.count; to += copies[i++].from.size)
        copies[i].to = to;
    return run_copies(copies, spans, verify, joined);
}

static PyObject *gather_each(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *files;
    BUFFER(located);
    int verify;
    if (!PyArg_ParseTuple(args, "O!y*p", &PyTuple_Type, &files, &located, &verify))
        return NULL;
    Spans spans = spans_of(&located);
    SCRATCH(Copy, copies, spans.count);
    OWNED list = PyList_New(spans.count);
    if (!list || !plan_copies(files, spans, copies))
        return NULL;
    for (Py_ssize_t i = 0; i < spans.count; i++) {
        PyObject *item = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)copies[i].from.size);
        if (!item)
            return NULL;
        PyList_SET_ITEM(list, i, item);
        copies[i].to = (uint8_t *)PyBytes_AS_STRING(item);
    }
    return run_copies(copies, spans, verify, list);
}

static PyObject *walk(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(page); BUFFER(sizes);
    if (!PyArg_ParseTuple(args, "y*w*", &page, &sizes))
        return NULL;
    Bytes rest = {page.buf, (size_t)page.len}, payload;
    Py_ssize_t i;
    Py_BEGIN_ALLOW_THREADS
    for (i = 0; i < words(&sizes) && rest.size >= PREFIX && slice(rest, PREFIX, load64(rest.at), &payload); i++) {
        ((int64_t *)sizes.buf)[i] = (int64_t)(PREFIX + payload.size);
        rest = (Bytes){payload.at + payload.size, rest.size - PREFIX - payload.size};
    }
    Py_END_ALLOW_THREADS
    return PyLong_FromSsize_t(i);
}

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(data); BUFFER(sizes); BUFFER(out);
    Py_ssize_t item_size;
    if (!PyArg_ParseTuple(args, "y*y*nw*", &data, &sizes, &item_size, &out))
        return NULL;
    if ((item_size != 4 && item_size != 8) || out.len != sizes.len || !divides(&sizes, 1, &data))
        return bad_call("the arguments of unpack do not agree");
    const size_t *size = sizes.buf;
    size_t *counts = out.buf, total = 0;
    const uint8_t *from = data.buf;
    Fault fault = NULL, bad_count = NULL; /* A fault in an earlier record is reported first. */
    Py_ssize_t i, counted = 0;
    for (; counted < words(&sizes); total += counts[counted], from += size[counted++])
        if ((bad_count = packed_count((Bytes){from, size[counted]}, &counts[counted])))
            break;
    OWNED items = new_buffer(total * (size_t)item_size);
    if (!items)
        return NULL;
    uint8_t *to = bytes_of(items);
    from = data.buf;
    Py_BEGIN_ALLOW_THREADS
    for (i = 0; i < counted && !fault; to += counts[i] * (size_t)item_size, from += size[i++])
        fault = unpack_ints((Bytes){from, size[i]}, counts[i], (size_t)item_size, to);
    Py_END_ALLOW_THREADS
    return fault ? bad_record(i - 1, fault) : bad_count ? bad_record(counted, bad_count) : Py_NewRef(items);
}

static PyObject *to_strings(const Bytes *cells, Py_ssize_t count)
{
    OWNED list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *text = PyUnicode_DecodeUTF8((const char *)cells[i].at, (Py_ssize_t)cells[i].size, NULL);
        if (!text) {
            if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
                return NULL;
            PyErr_Clear();
            return bad_record(i, "a string is not UTF-8");
        }
        PyList_SET_ITEM(list, i, text);
    }
    return Py_XNewRef(list);
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(data); BUFFER(sizes);
    PyObject *names;
    const char *kinds;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "y*y*O!s#", &data, &sizes, &PyTuple_Type, &names, &kinds, &count))
        return NULL;
    if (count != PyTuple_GET_SIZE(names) || !divides(&sizes, 1, &data))
        return bad_call("the arguments of decode do not agree");
    Py_ssize_t rows = words(&sizes), row;
    SCRATCH(Column, columns, count);
    OWNED result = PyList_New(count);
    if (!columns || !result)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_ssize_t length;
        const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GET_ITEM(names, i), &length);
        if (!name || !cell_size(kinds[i]))
            return bad_call("decode needs names and the kinds i, q, f, d or s");
        PyObject *cells = new_buffer((size_t)rows * cell_size(kinds[i]));
        if (!cells)
            return NULL;
        PyList_SET_ITEM(result, i, cells);
        columns[i] = new_column((Bytes){(const uint8_t *)name, (size_t)length}, kinds[i], bytes_of(cells));
    }
    const size_t *size = sizes.buf;
    const uint8_t *from = data.buf;
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (row = 0; row < rows && !fault; from += size[row++])
        fault = decode_map((Bytes){from, size[row]}, (size_t)row, columns, (size_t)count);
    Py_END_ALLOW_THREADS
    if (fault)
        return bad_record(row - 1, fault);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (kinds[i] != 's')
            continue;
        PyObject *strings = to_strings((const Bytes *)columns[i].cells, rows);
        if (!strings)
            return NULL;
        PyList_SetItem(result, i, strings);
    }
    return Py_NewRef(result);
}

static PyObject *pad_texts(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *list;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &list))
        return NULL;
    Py_ssize_t count = PyList_GET_SIZE(list), width = 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *text = PyList_GET_ITEM(list, i);
        Py_ssize_t length = PyUnicode_CheckExact(text) ? PyUnicode_GetLength(text) : -1;
        if (length < 0 || (length && !PyUnicode_READ_CHAR(text, length - 1)))
            Py_RETURN_NONE;
        width = Py_MAX(width, length);
    }
    PyObject *padded = new_buffer((size_t)(count * width) * sizeof(Py_UCS4));
    if (!padded)
        return NULL;
    Py_UCS4 *to = memset(bytes_of(padded), 0, (size_t)PyByteArray_GET_SIZE(padded));
    for (Py_ssize_t i = 0; i < count; i++, to += width) {
        PyObject *text = PyList_GET_ITEM(list, i);
        const void *data = PyUnicode_DATA(text);
        int kind = PyUnicode_KIND(text);
        for (Py_ssize_t at = 0, length = PyUnicode_GET_LENGTH(text); at < length; at++)
            to[at] = PyUnicode_READ(kind, data, at);
    }
    return padded;
}

static PyObject *permute(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(items);
    long long count;
    unsigned long long key;
    if (!PyArg_ParseTuple(args, "w*LK", &items, &count, &key))
        return NULL;
    const int64_t *item = items.buf;
    for (Py_ssize_t i = 0; i < words(&items); i++)
        if (item[i] < 0 || item[i] >= count)
            return bad_call("a position is out of range");
    Py_BEGIN_ALLOW_THREADS
    permute_items(items.buf, (size_t)words(&items), (uint64_t)count, key);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *permute_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(items);
    long long count;
    unsigned long long key;
    int inverse;
    if (!PyArg_ParseTuple(args, "w*LKp", &items, &count, &key, &inverse))
        return NULL;
    if (count < 1)
        return bad_call("a run needs an item");
    Py_BEGIN_ALLOW_THREADS
    permute_in_runs(items.buf, (size_t)words(&items), (uint64_t)count, key, inverse);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* Writing */

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(items); BUFFER(counts);
    Py_ssize_t item_size;
    if (!PyArg_ParseTuple(args, "y*y*n", &items, &counts, &item_size))
        return NULL;
    if ((item_size != 4 && item_size != 8) || !divides(&counts, (size_t)item_size, &items))
        return bad_call("the arguments of pack do not agree");
    const size_t *count = counts.buf;
    Py_ssize_t rows = words(&counts);
    size_t bound = 0;
    for (Py_ssize_t i = 0; i < rows; i++)
        bound += packed_bound(count[i], (size_t)item_size);
    OWNED packed = new_buffer(bound);
    OWNED list = PyList_New(rows);
    SCRATCH(size_t, sizes, rows);
    if (!packed || !list || !sizes)
        return PyErr_NoMemory();
    const uint8_t *from = items.buf;
    uint8_t *at = bytes_of(packed);
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < rows; from += count[i] * (size_t)item_size, at += sizes[i++])
        sizes[i] = pack_ints(from, count[i], (size_t)item_size, at);
    Py_END_ALLOW_THREADS
    at = bytes_of(packed);
    for (Py_ssize_t i = 0; i < rows; at += sizes[i++]) {
        PyObject *item = PyBytes_FromStringAndSize((const char *)at, (Py_ssize_t)sizes[i]);
        if (!item)
            return NULL;
        PyList_SET_ITEM(list, i, item);
    }
    return Py_NewRef(list);
}

static PyObject *frame(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *columns;
    BUFFER(checksums);
    if (!PyArg_ParseTuple(args, "O!w*", &PyTuple_Type, &columns, &checksums))
        return NULL;
    Py_ssize_t fields = PyTuple_GET_SIZE(columns), rows = fields ? checksums.len / 4 / fields : 0;
    size_t field_prefix = fields > 1 ? PREFIX : 0, total = (size_t)rows * PREFIX;
    SCRATCH(Bytes, parts, rows * fields);
    if (!parts)
        return PyErr_NoMemory();
    for (Py_ssize_t field = 0; field < fields; field++) {
        PyObject *column = PyTuple_GET_ITEM(columns, field);
        if (!PyTuple_Check(column) || PyTuple_GET_SIZE(column) != rows)
            return bad_call("the arguments of frame do not agree");
        for (Py_ssize_t row = 0; row < rows; row++) {
            char *at;
            Py_ssize_t size;
            if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(column, row), &at, &size) < 0)
                return NULL;
            parts[row * fields + field] = (Bytes){(const uint8_t *)at, (size_t)size};
            total += field_prefix + (size_t)size;
        }
    }
    PyObject *entries = new_buffer(total);
    if (!entries)
        return NULL;
    uint8_t *to = bytes_of(entries);
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t row = 0; row < rows; row++) {
        uint8_t *entry = to;
        to += PREFIX;
        for (Py_ssize_t i = row * fields; i < (row + 1) * fields; i++) {
            if (field_prefix)
                store64(to, __builtin_bswap64(parts[i].size));
            ((uint32_t *)checksums.buf)[i] = copy_and_sum(to + field_prefix, parts[i], parts[i + 1]);
            to += field_prefix + parts[i].size;
        }
        store64(entry, (uint64_t)(to - entry - PREFIX));
    }
    Py_END_ALLOW_THREADS
    return entries;
}

static PyMethodDef methods[] = {
    METHOD(locate),  METHOD(gather),       METHOD(gather_each), METHOD(walk), METHOD(unpack), METHOD(decode),
    METHOD(permute), METHOD(permute_runs), METHOD(pad_texts),   METHOD(pack), METHOD(frame),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "compiled", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit_compiled(void)
{
    bool fast_crc = crc32c_setup(), vectors = packing_setup();
    resize_setup();
    OWNED fault = PyImport_ImportModule("mindrecord.kernel.fault");
    if (!fault || !(BadRecord = PyObject_GetAttrString(fault, "BadRecord")))
        return NULL;
    OWNED module = PyModule_Create(&definition);
    if (!module || PyModule_AddFunctions(module, image_methods) < 0 || PyModule_AddFunctions(module, run_methods) < 0 ||
        PyModule_AddStringConstant(module, "NAME", fast_crc && vectors ? "compiled, vectorised" : "compiled") < 0)
        return NULL;
    return Py_NewRef(module);
}
