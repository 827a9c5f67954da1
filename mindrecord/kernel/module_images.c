/* The kernel's Python functions for image operators. twin_images.py and twin_random.py document each. */
#include "module.h"

#include "images.h"

#define DISAGREE "the arguments of render do not agree"

/* The buffers of a tuple's items. */
typedef struct {
    Py_buffer *each;
    Py_ssize_t count;
} Buffers;

static void release_buffers(Buffers *buffers)
{
    while (buffers->count)
        PyBuffer_Release(&buffers->each[--buffers->count]);
    PyMem_Free(buffers->each);
}

#define BUFFERS(name) Buffers name __attribute__((cleanup(release_buffers))) = {0}

/* A converter for the format O&. */
static int to_buffers(PyObject *tuple, void *address)
{
    Buffers *buffers = address;
    if (!PyTuple_Check(tuple))
        return !!bad_call("the sources must be a tuple");
    if (!(buffers->each = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple) + 1, sizeof(Py_buffer))))
        return !!PyErr_NoMemory();
    for (; buffers->count < PyTuple_GET_SIZE(tuple); buffers->count++)
        if (PyObject_GetBuffer(PyTuple_GET_ITEM(tuple, buffers->count), &buffers->each[buffers->count], PyBUF_SIMPLE))
            return false;
    return true;
}

static PyObject *link_jpeg(PyObject *Py_UNUSED(module), PyObject *args)
{
    OWNED path = NULL;
    if (!PyArg_ParseTuple(args, "O&", PyUnicode_FSConverter, &path))
        return NULL;
    return PyBool_FromLong(jpeg_link(PyBytes_AS_STRING(path)));
}

static PyObject *jpeg_sizes(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFERS(files); BUFFER(sizes);
    if (!PyArg_ParseTuple(args, "O&w*", to_buffers, &files, &sizes))
        return NULL;
    if (words(&sizes) != 2 * files.count)
        return bad_call("the arguments of jpeg_sizes do not agree");
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < files.count; i++)
        ((Size *)sizes.buf)[i] = jpeg_size(bytes_in(&files.each[i]));
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *judge_jpegs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFERS(files); BUFFER(verdicts);
    if (!PyArg_ParseTuple(args, "O&w*", to_buffers, &files, &verdicts))
        return NULL;
    if (words(&verdicts) != files.count)
        return bad_call("the arguments of judge_jpegs do not agree");
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < files.count; i++)
        ((int64_t *)verdicts.buf)[i] = jpeg_judge(bytes_in(&files.each[i]));
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static size_t rendered_bytes(const Renderer *renderer, const Plan *plan)
{
    return (size_t)(plan->window.height * plan->window.width) * renderer->fill.size * renderer->item_size;
}

static bool is_sound(const Renderer *renderer, const Plan *plans, Py_ssize_t count, Buffers sources, size_t out_size)
{
    for (const Plan *plan = plans; plan < plans + count; out_size -= rendered_bytes(renderer, plan++))
        if (plan->source < 0 || plan->source >= sources.count ||
            !plan_is_sound(plan, bytes_in(&sources.each[plan->source]), renderer->fill.size) ||
            rendered_bytes(renderer, plan) > out_size)
            return false;
    return out_size == 0;
}

static PyObject *render(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFERS(sources); BUFFER(given); BUFFER(fill); BUFFER(table); BUFFER(out);
    int border, planar;
    if (!PyArg_ParseTuple(args, "O&y*iy*y*pw*", to_buffers, &sources, &given, &border, &fill, &table, &planar, &out))
        return NULL;
    if (border < CONSTANT || border > SYMMETRIC || !fill.len || given.len % (Py_ssize_t)sizeof(Plan))
        return bad_call(DISAGREE);
    Py_ssize_t item_size = table.len ? table.len / 256 / fill.len : 1, count = given.len / (Py_ssize_t)sizeof(Plan), i;
    bool is_item_size = item_size == 1 || item_size == 2 || item_size == 4 || item_size == 8;
    if (table.len ? !is_item_size || table.len != 256 * fill.len * item_size : planar)
        return bad_call(DISAGREE);
    Renderer renderer = {.border = (Border)border, .fill = bytes_in(&fill), .table = table.len ? table.buf : NULL,
                         .item_size = (size_t)item_size, .planar = planar};
    const Plan *plans = given.buf;
    if (!is_sound(&renderer, plans, count, sources, (size_t)out.len))
        return bad_call(DISAGREE);
    uint8_t *to = out.buf;
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (i = 0; i < count && !fault; to += rendered_bytes(&renderer, &plans[i++]))
        fault = render_image(&renderer, &plans[i], bytes_in(&sources.each[plans[i].source]), to);
    renderer_free(&renderer);
    Py_END_ALLOW_THREADS
    return fault ? bad_record(i - 1, fault) : Py_NewRef(Py_None);
}

static PyObject *draw(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(places); BUFFER(draws);
    unsigned long long key;
    if (!PyArg_ParseTuple(args, "y*Kw*", &places, &key, &draws))
        return NULL;
    Py_ssize_t rows = words(&places), count = rows ? words(&draws) / rows : 0;
    for (Py_ssize_t i = 0; i < rows; i++)
        draw_for_place(((const uint64_t *)places.buf)[i], key, (double *)draws.buf + i * count, (size_t)count);
    Py_RETURN_NONE;
}

static PyObject *draw_boxes(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(draws); BUFFER(sizes); BUFFER(boxes);
    BoxRules rules;
    unsigned long long attempts;
    if (!PyArg_ParseTuple(args, "y*y*(dd)(dd)Kw*", &draws, &sizes, &rules.least, &rules.most, &rules.narrowest,
                          &rules.widest, &attempts, &boxes))
        return NULL;
    rules.attempts = attempts;
    Py_ssize_t rows = words(&boxes) / 4;
    if (words(&draws) != 3 * rows || words(&sizes) != 2 * rows)
        return bad_call("the arguments of draw_boxes do not agree");
    for (Py_ssize_t i = 0; i < rows; i++)
        ((Box *)boxes.buf)[i] = draw_box((const double *)draws.buf + 3 * i, ((const Size *)sizes.buf)[i], rules);
    Py_RETURN_NONE;
}

PyMethodDef image_methods[] = {
    METHOD(link_jpeg), METHOD(jpeg_sizes), METHOD(judge_jpegs), METHOD(render), METHOD(draw), METHOD(draw_boxes), {0},
};
