"""Conjugate gradients on PyOpenCL's arrays: many small kernels, and a wait for each dot product.

With any argument it zeroes each new buffer, as a worker does.
"""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as gpu

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


def zeroed(size):
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
    cl.enqueue_fill_buffer(queue, buffer, np.uint8(0), 0, size)
    return buffer


allocator = zeroed if sys.argv[1:] else None
random = np.random.default_rng(1)
diagonal = gpu.to_device(queue, random.uniform(1, 1e4, 1 << 18).astype(np.float32), allocator)
residual = gpu.to_device(queue, random.uniform(size=1 << 18).astype(np.float32), allocator)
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
