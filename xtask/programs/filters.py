"""Computer vision: OpenCV's filters on an OpenCL device."""

import hashlib
import os

os.environ["OPENCV_OPENCL_DEVICE"] = ":ALL:0"

import cv2
import numpy as np

assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device"
noise = np.random.default_rng(1).integers(0, 256, (480, 640, 3), dtype=np.uint8)
grey = cv2.cvtColor(cv2.GaussianBlur(cv2.UMat(noise), (7, 7), 2), cv2.COLOR_BGR2GRAY)
moved = cv2.warpAffine(grey, np.array([[1.0, 0, 3], [0, 1, 2]]), (640, 480))
results = {
    "equalised": cv2.equalizeHist(grey),
    "gradient": cv2.Sobel(grey, cv2.CV_16S, 1, 1),
    "difference": cv2.absdiff(grey, moved),
    "resized": cv2.resize(moved, (333, 222)),
}
for name, image in results.items():
    print("result:", name, hashlib.sha256(image.get().tobytes()).hexdigest())
