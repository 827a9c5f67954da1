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

static PyObject *number_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(numbers); BUFFER(counts); BUFFER(positions); BUFFER(segments);
    if (!PyArg_ParseTuple(args, "y*y*w*w*", &numbers, &counts, &positions, &segments))
        return NULL;
    if (numbers.len != counts.len || positions.len != segments.len || !divides(&counts, sizeof(int32_t), &positions))
        return bad_call("the arguments of number_runs do not agree");
    const int64_t *number = numbers.buf, *count = counts.buf;
    uint32_t *position = positions.buf, *segment = segments.buf;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < words(&counts); i++) {
        uint32_t own = (uint32_t)number[i], kept = own ? UINT32_MAX : 0;
        int64_t size = count[i];
        for (int64_t at = 0; at < size; at++) {
            position[at] = (uint32_t)at & kept;
            segment[at] = own;
        }
        position += size;
        segment += size;
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

PyMethodDef run_methods[] = {METHOD(copy_runs), METHOD(number_runs), {0}};
