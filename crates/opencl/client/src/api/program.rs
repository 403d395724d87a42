//! Programs. Builds are done by the time their call returns, and so are their callbacks.

use std::ffi::c_char;
use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{ByteBuf, Outcome, Query, Request, cl, require};

use super::c::{self, Answer, Bytes, List, Out, Raw, SizeAndBytes, Text, made};
use super::counted;
use crate::core::{self, Context, Device, Program, Source, find};

type Callback = Option<unsafe extern "C" fn(Raw, Raw)>;

counted!(Program, clRetainProgram, clReleaseProgram);

#[entry(clCreateProgramWithSource)]
unsafe fn from_source(
    context: Raw,
    count: u32,
    strings: *mut *const c_char,
    lengths: *const usize,
) -> Outcome<Raw> {
    let (context, mut text) = (find(context)?, Vec::new());
    // SAFETY: both lists are null or have `count` entries, and a string with no length is terminated.
    unsafe {
        let lengths = c::slice(lengths, count as usize).unwrap_or_default();
        for (position, string) in List::from_c(count, strings).not_empty()?.iter().enumerate() {
            let terminated = Text::from_c(*string);
            let part = match lengths.get(position) {
                None | Some(0) => terminated.get(),
                Some(length) => c::slice(string.cast(), *length),
            };
            // Programs count the terminator into the length.
            let part = part.ok_or(cl::CL_INVALID_VALUE)?;
            text.extend(part.strip_suffix(&[0]).unwrap_or(part));
        }
    }
    made(Program::from_text(context, text))
}

#[entry(clCreateProgramWithIL)]
fn from_intermediate(context: Raw, code: Bytes) -> Outcome<Raw> {
    let context = find::<Context, _>(context)?;
    require(
        context
            .devices
            .iter()
            .any(|device| !device.facts.text(cl::CL_DEVICE_IL_VERSION).is_empty()),
        cl::CL_INVALID_OPERATION,
    )?;
    made(Program::from_intermediate(
        context,
        code.get()
            .filter(|code| !code.is_empty())
            .ok_or(cl::CL_INVALID_VALUE)?,
    ))
}

#[entry(clCreateProgramWithBinary)]
unsafe fn from_binaries(
    context: Raw,
    devices: List<Raw>,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut i32,
) -> Outcome<Raw> {
    let context = find::<Context, _>(context)?;
    let devices = among(devices.not_empty()?, &context.devices)?;
    // SAFETY: the three lists are null or have an entry for each device, and each binary has its length.
    unsafe {
        let (lengths, starts) = c::slice(lengths, devices.len())
            .zip(c::slice(binaries, devices.len()))
            .ok_or(cl::CL_INVALID_VALUE)?;
        let binaries: Vec<_> = starts
            .iter()
            .zip(lengths)
            .map(|(start, length)| c::slice(*start, *length).unwrap_or_default())
            .collect();
        let (program, verdicts) = if binaries.iter().any(|binary| binary.is_empty()) {
            let verdict = |binary: &&[u8]| {
                if binary.is_empty() {
                    cl::CL_INVALID_VALUE
                } else {
                    cl::CL_SUCCESS
                }
            };
            (
                Err(cl::CL_INVALID_VALUE),
                binaries.iter().map(verdict).collect(),
            )
        } else {
            Program::from_binaries(context, devices, &binaries)?
        };
        for (position, verdict) in verdicts
            .into_iter()
            .take(binaries.len())
            .enumerate()
            .filter(|_| !statuses.is_null())
        {
            statuses.add(position).write(verdict);
        }
        made(program)
    }
}

#[entry(clCreateProgramWithBuiltInKernels)]
fn built_in(context: Raw, devices: List<Raw>, names: Text) -> Outcome<Raw> {
    let context = find::<Context, _>(context)?;
    let devices = among(devices.not_empty()?, &context.devices)?;
    made(Program::built_in(
        context,
        devices,
        names.get().ok_or(cl::CL_INVALID_VALUE)?,
    ))
}

fn among(handles: &[Raw], allowed: &[Arc<Device>]) -> Outcome<Vec<Arc<Device>>> {
    let device = |handle: &Raw| {
        Device::find(*handle)
            .ok()
            .filter(|device| allowed.iter().any(|own| device.is_within(own)))
    };
    handles
        .iter()
        .map(|handle| device(handle).ok_or(cl::CL_INVALID_DEVICE))
        .collect()
}

#[entry(clSetProgramSpecializationConstant)]
fn specialize(program: Raw, constant: u32, value: SizeAndBytes) -> Outcome {
    let program = find::<Program, _>(program)?;
    program.context.session.ask(Request::Specialize(
        program.id,
        constant,
        ByteBuf::from(value.0.get().unwrap_or_default()),
    ))
}

#[entry(clBuildProgram)]
fn build(handle: Raw, devices: List<Raw>, options: Text, callback: Callback, data: Raw) -> Outcome {
    let program = find::<Program, _>(handle)?;
    require(callback.is_some() || data.is_null(), cl::CL_INVALID_VALUE)?;
    let devices = among(devices.get(cl::CL_INVALID_VALUE)?, &program.devices)?;
    announce(
        program.build(&devices, options.get(), None),
        callback,
        handle,
        data,
    )
}

#[entry(clCompileProgram)]
unsafe fn compile(
    handle: Raw,
    devices: List<Raw>,
    options: Text,
    headers: List<Raw>,
    names: *mut *const c_char,
    callback: Callback,
    data: Raw,
) -> Outcome {
    let program = find::<Program, _>(handle)?;
    let headers = headers.get(cl::CL_INVALID_VALUE)?;
    require(
        (callback.is_some() || data.is_null()) && headers.is_empty() == names.is_null(),
        cl::CL_INVALID_VALUE,
    )?;
    let devices = among(devices.get(cl::CL_INVALID_VALUE)?, &program.devices)?;
    // SAFETY: there is a C string for each header.
    let names: Vec<_> = unsafe {
        c::slice(names, headers.len())
            .unwrap_or_default()
            .iter()
            .map(|name| Text::from_c(*name))
            .collect()
    };
    let headers: Vec<Arc<Program>> = headers
        .iter()
        .map(|header| find(*header))
        .collect::<Outcome<_>>()?;
    let embedded = names
        .iter()
        .zip(&headers)
        .map(|(name, header)| match &header.source {
            Source::Text(text) => Ok((name.get().ok_or(cl::CL_INVALID_VALUE)?, text.as_slice())),
            _ => Err(cl::CL_INVALID_OPERATION),
        });
    announce(
        program.build(
            &devices,
            options.get(),
            Some(embedded.collect::<Outcome<_>>()?),
        ),
        callback,
        handle,
        data,
    )
}

/// A failed link returns both a program and an error.
#[entry(clLinkProgram)]
fn link(
    context: Raw,
    devices: List<Raw>,
    options: Text,
    inputs: List<Raw>,
    callback: Callback,
    data: Raw,
    code: Out<i32>,
) -> Raw {
    let linked = find::<Context, _>(context).and_then(|context| {
        require(callback.is_some() || data.is_null(), cl::CL_INVALID_VALUE)?;
        let devices = among(devices.get(cl::CL_INVALID_VALUE)?, &context.devices)?;
        let inputs: Vec<Arc<Program>> = inputs
            .not_empty()?
            .iter()
            .map(|input| find(*input))
            .collect::<Outcome<_>>()?;
        require(
            inputs
                .iter()
                .all(|input| input.context.same(&context).is_ok()),
            cl::CL_INVALID_PROGRAM,
        )?;
        Program::link(context, devices, options.get(), &inputs)
    });
    let handle = linked
        .as_ref()
        .map_or(0, |(program, _)| core::publish(program)) as Raw;
    code.set(c::code(Some(linked.and_then(|(_, outcome)| {
        announce(outcome, callback, handle, data)
    }))));
    handle
}

/// Runs the callback if a build took place.
fn announce(outcome: Outcome, callback: Callback, program: Raw, data: Raw) -> Outcome {
    let built = matches!(
        outcome,
        Ok(())
            | Err(cl::CL_BUILD_PROGRAM_FAILURE
                | cl::CL_COMPILE_PROGRAM_FAILURE
                | cl::CL_LINK_PROGRAM_FAILURE)
    );
    if let Some(callback) = callback.filter(|_| built) {
        // SAFETY: the program gave this function and its data for this purpose.
        unsafe { callback(program, data) };
    }
    outcome
}

#[entry(clGetProgramInfo)]
fn info(program: Raw, name: u32, answer: Answer) -> Outcome {
    let program = find::<Program, _>(program)?;
    match (name, &program.source) {
        (cl::CL_PROGRAM_REFERENCE_COUNT, _) => answer.value(core::count(&*program)),
        (cl::CL_PROGRAM_CONTEXT, _) => answer.handle(Some(&program.context)),
        (cl::CL_PROGRAM_NUM_DEVICES, _) => answer.count(program.devices.len()),
        (cl::CL_PROGRAM_DEVICES, _) => answer.handles(&program.devices),
        (cl::CL_PROGRAM_SOURCE, Source::Text(text)) => answer.text(text),
        (cl::CL_PROGRAM_SOURCE, _) => answer.text(b""),
        (cl::CL_PROGRAM_IL, Source::Intermediate(code)) => answer.list(code),
        (cl::CL_PROGRAM_IL, _) => answer.list::<u8>(&[]),
        (cl::CL_PROGRAM_BINARY_SIZES, _) => answer.list(
            &program
                .binaries()?
                .iter()
                .map(|binary| binary.len())
                .collect::<Vec<_>>(),
        ),
        (cl::CL_PROGRAM_BINARIES, _) => binaries(&program, &answer),
        (cl::CL_PROGRAM_NUM_KERNELS, _) => answer.value(program.functions()?.len()),
        (cl::CL_PROGRAM_KERNEL_NAMES, _) => {
            let functions = program.functions()?;
            answer.text(
                functions
                    .iter()
                    .map(|function| function.described.name.as_str())
                    .collect::<Vec<_>>()
                    .join(";")
                    .as_bytes(),
            )
        }
        (
            cl::CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | cl::CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT,
            _,
        ) => answer.list(
            &program
                .context
                .session
                .query(Query::Program(program.id, name))?,
        ),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

fn binaries(program: &Program, answer: &Answer) -> Outcome {
    let size = program.devices.len() * size_of::<Raw>();
    if !answer.place.is_null() {
        require(answer.capacity >= size, cl::CL_INVALID_VALUE)?;
        for (position, binary) in program.binaries()?.iter().enumerate() {
            // SAFETY: the program's list has a pointer for each device, null or with room for the size
            // that it was told, which is this copy's.
            unsafe {
                let place = answer
                    .place
                    .cast::<*mut u8>()
                    .add(position)
                    .read_unaligned();
                if !place.is_null() {
                    place.copy_from_nonoverlapping(binary.as_ptr(), binary.len());
                }
            }
        }
    }
    answer.size.set(size);
    Ok(())
}

#[entry(clGetProgramBuildInfo)]
fn build_info(program: Raw, device: Raw, name: u32, answer: Answer) -> Outcome {
    answer.list(&find::<Program, _>(program)?.build_info(&*Device::find(device)?, name)?)
}
