/* The kernel's Python function that lays runs of items into packs. twin_runs.py documents it. */
#include "module.h"

typedef struct {
    Bytes items; /* With no sources, they are not used. */
    Bytes filler;
    const uint64_t *sources, *counts;
    size_t length;
} Runs;

static void number_run(uint8_t *to, size_t count, uint32_t number)
{
    for (size_t at = 0; at < count; at++)
        store32(to + 4 * at, number);
}

/* The filled part doubles with each copy. */
static void pad(uint8_t *to, size_t size, Bytes filler)
{
    if (size)
        memcpy(to, filler.at, filler.size);
    for (size_t done = filler.size; done < size; done *= 2)
        memcpy(to + done, to, Py_MIN(done, size - done));
}

static bool lay_pack(const Runs *runs, size_t first, size_t stop, uint8_t *pack)
{
    size_t item_size = runs->filler.size, held = runs->items.size / item_size, used = 0;
    for (size_t run = first; run < stop; used += runs->counts[run++]) {
        size_t count = runs->counts[run], source = runs->sources ? runs->sources[run] : 0;
        if (count > runs->length - used || (runs->sources && (source > held || count > held - source)))
            return false;
        if (runs->sources)
            memcpy(pack + used * item_size, runs->items.at + source * item_size, count * item_size);
        else
            number_run(pack + used * item_size, count, (uint32_t)(run - first + 1));
    }
    pad(pack + used * item_size, (runs->length - used) * item_size, runs->filler);
    return true;
}

static PyObject *lay_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    BUFFER(items); BUFFER(sources); BUFFER(counts); BUFFER(per_pack); BUFFER(filler); BUFFER(rows); BUFFER(out);
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "y*z*y*y*y*ny*w*", &items, &sources, &counts, &per_pack, &filler, &length, &rows, &out))
        return NULL;
    bool is_sourced = sources.buf ? sources.len == counts.len : filler.len == sizeof(uint32_t);
    if (!is_sourced || !filler.len || length < 1 || rows.len != per_pack.len || !divides(&per_pack, 8, &counts))
        return bad_call("the arguments of lay_runs do not agree");
    Runs runs = {bytes_in(&items), bytes_in(&filler), sources.buf, counts.buf, (size_t)length};
    const uint64_t *run_counts = per_pack.buf, *row = rows.buf;
    size_t packs = (size_t)words(&rows), room = (size_t)(out.len / filler.len / length), pack = 0;
    Py_BEGIN_ALLOW_THREADS
    for (size_t first = 0; pack < packs && row[pack] < room; first += run_counts[pack++])
        if (!lay_pack(&runs, first, first + run_counts[pack], (uint8_t *)out.buf + row[pack] * runs.length * runs.filler.size))
            break;
    Py_END_ALLOW_THREADS
    return pack < packs ? bad_call("a run lies outside its array") : Py_NewRef(Py_None);
}

PyMethodDef run_methods[] = {METHOD(lay_runs), {0}};
