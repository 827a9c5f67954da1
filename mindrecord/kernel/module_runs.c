/* The kernel's Python functions that lay runs of items into packs. twin_runs.py documents each. */
#include "module.h"

#define OUTSIDE "a run lies outside its array"

/* Whether `starts` and `counts` are as many, and each run lies within `size` items. */
static bool lie_within(const Py_buffer *starts, const Py_buffer *counts, size_t size)
{
    const uint64_t *start = starts->buf, *count = counts->buf;
    bool within = starts->len == counts->len;
    for (Py_ssize_t i = 0; within && i < words(counts); i++)
        within = start[i] <= size && count[i] <= size - start[i];
    return within;
}

static PyObject *copy_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(items); BUFFER(sources); BUFFER(counts); BUFFER(targets); BUFFER(out);
    if (!PyArg_ParseTuple(args, "y*y*y*y*w*", &items, &sources, &counts, &targets, &out))
        return NULL;
    if (!lie_within(&sources, &counts, (size_t)items.len) || !lie_within(&targets, &counts, (size_t)out.len))
        return bad_call(OUTSIDE);
    const size_t *source = sources.buf, *count = counts.buf, *target = targets.buf;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < words(&counts); i++)
        memmove((uint8_t *)out.buf + target[i], (const uint8_t *)items.buf + source[i], count[i]);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* Numbers one pack, and returns how many of its items the runs take; -1 if they do not fit. */
static int64_t number_pack(const int64_t *counts, int64_t runs, int64_t length, int32_t *positions, int32_t *segments)
{
    int64_t used = 0;
    for (int64_t run = 0; run < runs; run++) {
        int64_t count = counts[run];
        if (count < 0 || count > length - used)
            return -1;
        for (int64_t at = 0; at < count; at++) {
            positions[used + at] = (int32_t)at;
            segments[used + at] = (int32_t)(run + 1);
        }
        used += count;
    }
    memset(positions + used, 0, (size_t)(length - used) * sizeof(int32_t));
    memset(segments + used, 0, (size_t)(length - used) * sizeof(int32_t));
    return used;
}

static PyObject *number_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(per_pack); BUFFER(counts); BUFFER(positions); BUFFER(segments); BUFFER(filled);
    if (!PyArg_ParseTuple(args, "y*y*w*w*w*", &per_pack, &counts, &positions, &segments, &filled))
        return NULL;
    Py_ssize_t packs = words(&per_pack), pack;
    if (!packs || filled.len != per_pack.len || positions.len != segments.len || !divides(&per_pack, 8, &counts))
        return bad_call("the arguments of number_runs do not agree");
    const int64_t *runs = per_pack.buf, *count = counts.buf;
    int64_t *used = filled.buf, length = positions.len / (Py_ssize_t)sizeof(int32_t) / packs;
    int32_t *position = positions.buf, *segment = segments.buf;
    Py_BEGIN_ALLOW_THREADS
    for (pack = 0; pack < packs; count += runs[pack++])
        if ((used[pack] = number_pack(count, runs[pack], length, position + pack * length, segment + pack * length)) < 0)
            break;
    Py_END_ALLOW_THREADS
    return pack < packs ? bad_call(OUTSIDE) : Py_NewRef(Py_None);
}

PyMethodDef run_methods[] = {METHOD(copy_runs), METHOD(number_runs), {0}};
