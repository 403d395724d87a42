//! Compiles a kernel with whichever NVRTC is installed. With a GPU it also runs the kernel, a cuBLAS
//! product and a cuSOLVER solve, and checks each against the CPU.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use ldgpu::cuda::{cublas::*, cusolver::*, driver::*, nvrtc::*};

const KERNEL: &CStr = cr#"extern "C" __global__ void square(double *x) {
    x[threadIdx.x] *= x[threadIdx.x];
}"#;

/// The side of the matrices.
const N: i32 = 16;
const SIDE: usize = N as usize;

fn main() -> Result<()> {
    let gpu = open_gpu();
    let cubin = compile(*gpu.as_ref().unwrap_or(&75))?;
    if let Err(error) = gpu {
        println!("no GPU: {error}");
        return Ok(());
    }
    // Stored by columns. The heavy diagonal makes it safe to solve.
    let entry = |i: usize| (i * 7 % 11) as f64 + if i % SIDE == i / SIDE { 200. } else { 0. };
    let matrix: Vec<f64> = (0..SIDE * SIDE).map(entry).collect();
    let squares: Vec<f64> = matrix.iter().map(|x| x * x).collect();
    let product = multiply_on_cpu(&matrix, &squares);
    compare("kernel", &square(&cubin, &matrix)?, &squares)?;
    compare("cuBLAS product", &multiply(&matrix, &squares)?, &product)?;
    compare("cuSOLVER solve", &solve(&matrix, &product)?, &squares)
}

/// Makes the first GPU current, and gives its compute capability.
fn open_gpu() -> ldgpu::Result<i32> {
    let (mut device, mut context, mut major, mut minor) = (0, null_mut(), 0, 0);
    // SAFETY: every pointer is to a live variable.
    unsafe {
        cuInit(0)?;
        cuDeviceGet(&mut device, 0)?;
        cuDeviceGetAttribute(
            &mut major,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            device,
        )?;
        cuDeviceGetAttribute(
            &mut minor,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            device,
        )?;
        cuDevicePrimaryCtxRetain(&mut context, device)?;
        cuCtxSetCurrent(context)?;
    }
    Ok(10 * major + minor)
}

fn compile(capability: i32) -> Result<Vec<u8>> {
    let option = CString::new(format!("--gpu-architecture=sm_{capability}"))?;
    let (mut major, mut minor, mut program, mut size) = (0, 0, null_mut(), 0);
    // SAFETY: the texts end in a zero, and the buffer has the size that NVRTC gave.
    unsafe {
        nvrtcVersion(&mut major, &mut minor)?;
        nvrtcCreateProgram(&mut program, KERNEL.as_ptr(), null(), 0, null(), null())?;
        nvrtcCompileProgram(program, 1, &option.as_ptr())?;
        nvrtcGetCUBINSize(program, &mut size)?;
        let mut cubin = vec![0_u8; size];
        nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast())?;
        nvrtcDestroyProgram(&mut program)?;
        println!("NVRTC {major}.{minor} compiled {size} bytes for sm_{capability}");
        Ok(cubin)
    }
}

fn square(cubin: &[u8], values: &[f64]) -> Result<Vec<f64>> {
    let mut values = Buffer::from(values)?;
    let (mut module, mut kernel) = (null_mut(), null_mut());
    let mut arguments = [(&raw mut values.address).cast::<c_void>()];
    let (threads, arguments) = ((N * N).cast_unsigned(), arguments.as_mut_ptr());
    // SAFETY: the kernel takes one pointer, and each thread touches one element of the buffer.
    unsafe {
        cuModuleLoadData(&mut module, cubin.as_ptr().cast())?;
        cuModuleGetFunction(&mut kernel, module, c"square".as_ptr())?;
        cuLaunchKernel(
            kernel,
            1,
            1,
            1,
            threads,
            1,
            1,
            0,
            null_mut(),
            arguments,
            null_mut(),
        )?;
    }
    values.read()
}

fn multiply(a: &[f64], b: &[f64]) -> Result<Vec<f64>> {
    let (result, a, b) = (Buffer::from(a)?, Buffer::from(a)?, Buffer::from(b)?);
    let (mut handle, plain) = (null_mut(), CUBLAS_OP_N);
    let (a, b, c) = (a.pointer(), b.pointer(), result.pointer());
    // SAFETY: each buffer holds an N by N matrix.
    unsafe {
        cublasCreate(&mut handle)?;
        cublasDgemm(handle, plain, plain, N, N, N, &1., a, N, b, N, &0., c, N)?;
        cublasDestroy(handle)?;
    }
    result.read()
}

/// The `x` for which `a x = b`.
fn solve(a: &[f64], b: &[f64]) -> Result<Vec<f64>> {
    let (a, b) = (Buffer::from(a)?, Buffer::from(b)?);
    let (pivots, info) = (Buffer::from(&[0.; SIDE])?, Buffer::from(&[0.])?);
    let (a, pivots, info) = (a.pointer(), pivots.pointer(), info.pointer());
    let (mut handle, mut length) = (null_mut(), 0);
    // SAFETY: `a` and `b` are N by N, and the other buffers are at least as long as cuSOLVER asks.
    unsafe {
        cusolverDnCreate(&mut handle)?;
        cusolverDnDgetrf_bufferSize(handle, N, N, a, N, &mut length)?;
        let work = Buffer::from(&vec![0.; length.try_into()?])?;
        cusolverDnDgetrf(handle, N, N, a, N, work.pointer(), pivots, info)?;
        cusolverDnDgetrs(
            handle,
            CUBLAS_OP_N,
            N,
            N,
            a,
            N,
            pivots,
            b.pointer(),
            N,
            info,
        )?;
        cusolverDnDestroy(handle)?;
    }
    b.read()
}

fn multiply_on_cpu(a: &[f64], b: &[f64]) -> Vec<f64> {
    let entry = |i: usize| {
        (0..SIDE)
            .map(|k| a[k * SIDE + i % SIDE] * b[i / SIDE * SIDE + k])
            .sum()
    };
    (0..SIDE * SIDE).map(entry).collect()
}

fn compare(what: &str, found: &[f64], expected: &[f64]) -> Result<()> {
    let close = |(found, expected): (&f64, &f64)| (found - expected).abs() < 1e-6;
    ensure!(found.iter().zip(expected).all(close), "the {what} is wrong");
    println!("the {what} agrees with the CPU");
    Ok(())
}

/// Numbers on the GPU.
struct Buffer {
    address: CUdeviceptr,
    length: usize,
}

impl Buffer {
    fn from(values: &[f64]) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the copy is as long as the allocation and the slice.
        unsafe {
            cuMemAlloc(&mut address, size_of_val(values))?;
            cuMemcpyHtoD(address, values.as_ptr().cast(), size_of_val(values))?;
        }
        let length = values.len();
        Ok(Self { address, length })
    }

    fn pointer<T>(&self) -> *mut T {
        self.address as *mut T
    }

    fn read(&self) -> Result<Vec<f64>> {
        let mut values = vec![0.; self.length];
        // SAFETY: the copy is as long as the allocation and the vector.
        unsafe { cuMemcpyDtoH(values.as_mut_ptr().cast(), self.address, 8 * self.length)? };
        Ok(values)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is this buffer's alone, and the driver waits for its users.
        let _ = unsafe { cuMemFree(self.address) };
    }
}
