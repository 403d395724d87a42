//! Kernels and their launches.

use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, cl, require};

use super::c::{self, Answer, Events, Raw, Room, SizeAndBytes, Text, made};
use super::counted;
use crate::core::{self, Device, Kernel, Program, Queue, Range, find};

counted!(Kernel, clRetainKernel, clReleaseKernel);

#[entry(clCreateKernel)]
fn create(program: Raw, name: Text) -> Outcome<Raw> {
    let program = find::<Program, _>(program)?;
    let function = program.function(name.get().ok_or(cl::CL_INVALID_VALUE)?)?;
    made(Kernel::new(program, function))
}

#[entry(clCreateKernelsInProgram)]
fn create_all(program: Raw, room: Room<Raw>) -> Outcome {
    let program = find::<Program, _>(program)?;
    let kernels: Vec<_> = program
        .functions()?
        .into_iter()
        .filter_map(|function| Kernel::new(program.clone(), function).ok())
        .collect();
    require(
        !room.is_given() || room.capacity as usize >= kernels.len(),
        cl::CL_INVALID_VALUE,
    )?;
    room.fill(kernels.iter().map(|kernel| core::publish(kernel) as Raw));
    Ok(())
}

#[entry(clCloneKernel)]
fn duplicate(kernel: Raw) -> Outcome<Raw> {
    made(find::<Kernel, _>(kernel).map(|kernel| kernel.duplicate()))
}

#[entry(clSetKernelArg)]
fn set_argument(kernel: Raw, index: u32, value: SizeAndBytes) -> Outcome {
    find::<Kernel, _>(kernel)?.set(index, value.0.size, value.0.get())
}

#[entry(clSetKernelArgSVMPointer)]
fn set_svm_argument(kernel: Raw, index: u32, address: *const std::ffi::c_void) -> Outcome {
    with_svm(kernel)?.set_svm(index, address as usize)
}

#[entry(clSetKernelExecInfo)]
fn set_execution_info(kernel: Raw, name: u32, value: SizeAndBytes) -> Outcome {
    let kernel = with_svm(kernel)?;
    match (name, value.0.get()) {
        (cl::CL_KERNEL_EXEC_INFO_SVM_PTRS, bytes)
            if bytes.map_or(value.0.size == 0, |bytes| bytes.len().is_multiple_of(8)) =>
        {
            kernel.set_indirect(bytemuck::pod_collect_to_vec(bytes.unwrap_or_default()));
            Ok(())
        }
        (cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, Some(wanted @ [_, _, _, _])) => {
            require(wanted == [0; 4], cl::CL_INVALID_OPERATION)
        }
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

fn with_svm(kernel: Raw) -> Outcome<Arc<Kernel>> {
    let kernel = find::<Kernel, _>(kernel)?;
    require(
        kernel.program.context.most(cl::CL_DEVICE_SVM_CAPABILITIES) != 0,
        cl::CL_INVALID_OPERATION,
    )
    .map(|()| kernel)
}

#[entry(clGetKernelInfo)]
fn info(kernel: Raw, name: u32, answer: Answer) -> Outcome {
    let kernel = find::<Kernel, _>(kernel)?;
    match name {
        cl::CL_KERNEL_REFERENCE_COUNT => answer.value(core::count(&*kernel)),
        cl::CL_KERNEL_CONTEXT => answer.handle(Some(&kernel.program.context)),
        cl::CL_KERNEL_PROGRAM => answer.handle(Some(&kernel.program)),
        _ => answer.list(kernel.function.described.facts.get(name)?),
    }
}

#[entry(clGetKernelArgInfo)]
fn parameter_info(kernel: Raw, index: u32, name: u32, answer: Answer) -> Outcome {
    answer.list(&find::<Kernel, _>(kernel)?.parameter_info(index, name)?)
}

#[entry(clGetKernelWorkGroupInfo)]
fn work_group_info(kernel: Raw, device: Raw, name: u32, answer: Answer) -> Outcome {
    let (kernel, device) = on_device(kernel, device)?;
    answer.list(&kernel.work_group_info(&device, name)?)
}

#[entry(clGetKernelSubGroupInfo)]
fn sub_group_info(
    kernel: Raw,
    device: Raw,
    name: u32,
    input: SizeAndBytes,
    answer: Answer,
) -> Outcome {
    let (kernel, device) = on_device(kernel, device)?;
    require(input.0.size <= 1 << 10, cl::CL_INVALID_VALUE)?;
    let size = if answer.place.is_null() {
        0
    } else {
        answer.capacity
    };
    answer.list(&kernel.sub_group_info(&device, name, input.0.get(), size)?)
}

#[entry(clGetKernelSubGroupInfoKHR)]
fn sub_group_info_of_extension(
    kernel: Raw,
    device: Raw,
    name: u32,
    input: SizeAndBytes,
    answer: Answer,
) -> Outcome {
    sub_group_info(kernel, device, name, input, answer)
}

fn on_device(kernel: Raw, device: Raw) -> Outcome<(Arc<Kernel>, Arc<Device>)> {
    let kernel = find::<Kernel, _>(kernel)?;
    let device = kernel.device(
        (!device.is_null())
            .then(|| Device::find(device))
            .transpose()?,
    )?;
    Ok((kernel, device))
}

#[entry(clEnqueueNDRangeKernel)]
unsafe fn launch(
    queue: Raw,
    kernel: Raw,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    events: Events,
) -> Outcome {
    let (queue, kernel) = (find::<Queue, _>(queue)?, find::<Kernel, _>(kernel)?);
    require((1..=3).contains(&dimensions), cl::CL_INVALID_WORK_DIMENSION)?;
    let sides = |given, rest| {
        // SAFETY: each list is null or has an entry for each dimension.
        let given: &[usize] = unsafe { c::slice(given, dimensions as usize) }?;
        Some([0, 1, 2].map(|side| given.get(side).copied().unwrap_or(rest)))
    };
    let range = Range {
        dimensions,
        offset: sides(offset, 0),
        global: sides(global, 1),
        local: sides(local, 1),
    };
    events.give(kernel.launch(
        &queue,
        events.order(&queue, cl::CL_COMMAND_NDRANGE_KERNEL, 0)?,
        &range,
    )?)
}

#[entry(clEnqueueTask)]
fn task(queue: Raw, kernel: Raw, events: Events) -> Outcome {
    let (queue, kernel) = (find::<Queue, _>(queue)?, find::<Kernel, _>(kernel)?);
    let range = Range {
        dimensions: 1,
        offset: None,
        global: Some([1; 3]),
        local: Some([1; 3]),
    };
    events.give(kernel.launch(
        &queue,
        events.order(&queue, cl::CL_COMMAND_TASK, 0)?,
        &range,
    )?)
}
