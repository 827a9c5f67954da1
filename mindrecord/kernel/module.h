/* What the kernel's Python functions share: arguments, memory and errors.
 *
 * Arrays arrive through the buffer protocol, so one build serves NumPy 1 and 2. */
#ifndef MINDRECORD_MODULE_H
#define MINDRECORD_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernel.h"

/* Released or freed when they go out of scope, on every path. */
#define BUFFER(name) Py_buffer name __attribute__((cleanup(PyBuffer_Release))) = {0}
#define OWNED PyObject *__attribute__((cleanup(drop)))
#define SCRATCH(type, name, count) \
    type *name __attribute__((cleanup(release))) = PyMem_Calloc((size_t)(count) + 1, sizeof(type))

#define METHOD(name) {#name, name, METH_VARARGS, NULL}

static inline void drop(PyObject **object) { Py_XDECREF(*object); }
static inline void release(void *pointer) { PyMem_Free(*(void **)pointer); }
static inline Py_ssize_t words(const Py_buffer *buffer) { return buffer->len / 8; }
static inline Bytes bytes_in(const Py_buffer *buffer) { return (Bytes){buffer->buf, (size_t)buffer->len}; }

/* These raise an exception, and return NULL. */
PyObject *bad_record(Py_ssize_t position, Fault fault);
PyObject *bad_call(const char *message);

/* Whether `sizes`, counted in items of `unit` bytes, divide `data` exactly. */
bool divides(const Py_buffer *sizes, size_t unit, const Py_buffer *data);

extern PyMethodDef image_methods[], run_methods[];

#endif
