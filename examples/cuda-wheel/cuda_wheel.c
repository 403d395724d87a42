/* A Python module that uses cuBLAS, cuSPARSE and cuSOLVER, and imports without them. */

#include <Python.h>
#include <cublas_v2.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <ldgpu.h>

static PyObject *failure(void) {
    const char *reason = ldgpu_last_error();
    PyErr_SetString(PyExc_RuntimeError, reason ? reason : "CUDA reported a failure");
    return NULL;
}

static PyObject *versions(PyObject *module, PyObject *unused) {
    int blas, sparse, solver;
    if (cublasGetProperty(MAJOR_VERSION, &blas) || cusparseGetProperty(MAJOR_VERSION, &sparse) ||
        cusolverGetProperty(MAJOR_VERSION, &solver))
        return failure();
    return Py_BuildValue("{sisisi}", "cublas", blas, "cusparse", sparse, "cusolver", solver);
}

static PyMethodDef methods[] = {
    {"versions", versions, METH_NOARGS, "Loads the three libraries, and gives their major versions."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cuda_wheel", .m_methods = methods};

PyMODINIT_FUNC PyInit_cuda_wheel(void) { return PyModuleDef_Init(&definition); }
