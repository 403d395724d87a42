"""Conjugate gradients on PyOpenCL's arrays: many small kernels, and a wait for each dot product."""

import numpy as np
import pyopencl as cl
import pyopencl.array as gpu

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
random = np.random.default_rng(1)
diagonal = gpu.to_device(queue, random.uniform(1, 1e4, 1 << 18).astype(np.float32))
residual = gpu.to_device(queue, random.uniform(size=1 << 18).astype(np.float32))
solution, direction = gpu.zeros_like(residual), residual.copy()
first = error = gpu.dot(residual, residual).get()
for _ in range(200):
    image = diagonal * direction
    step = error / gpu.dot(direction, image).get()
    solution += step * direction
    residual -= step * image
    error, last = gpu.dot(residual, residual).get(), error
    direction = residual + (error / last) * direction
assert error < first / 100
