#include <Python.h>

#include "scale.h"

/* scale(out, in), for two arrays of floats. */
static PyObject *scale_buffer(PyObject *module, PyObject *arguments) {
    Py_buffer out, in;
    if (!PyArg_ParseTuple(arguments, "w*y*", &out, &in))
        return NULL;
    scale(out.buf, in.buf, (int)(Py_MIN(out.len, in.len) / sizeof(float)));
    PyBuffer_Release(&out);
    PyBuffer_Release(&in);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"scale", scale_buffer, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "scaling", .m_methods = methods};

PyMODINIT_FUNC PyInit_scaling(void) { return PyModule_Create(&definition); }
