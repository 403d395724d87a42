//! Learns what each of a kernel's parameters takes.
//!
//! Drivers promise argument information only under `-cl-kernel-arg-info`, which breaks some builds
//! on NVIDIA's. So it is used where it happens to be there, and otherwise the driver is asked what
//! it accepts. No probe passes a pointer other than null.

use ldgpu_opencl_protocol::{Facts, Parameter, cl};

use crate::driver::{self, Kernel, Value};

const HANDLE: usize = 8;
const ZEROS: [u8; 128] = [0; 128];

/// How a driver shows that a parameter of eight bytes is not a handle.
#[derive(Clone, Copy)]
pub(crate) enum Manner {
    /// PoCL takes zeros for anything, but takes three quarters of a size only for a value, which
    /// might be a vector of three.
    TakesShortValues,
    Unknown,
}

impl Manner {
    pub(crate) fn of(platform_name: &[u8]) -> Self {
        match platform_name {
            b"Portable Computing Language\0" => Self::TakesShortValues,
            _ => Self::Unknown,
        }
    }
}

pub(crate) fn probe(kernel: &mut Kernel, index: u32, manner: Manner) -> Parameter {
    let names = cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER..=cl::CL_KERNEL_ARG_TYPE_QUALIFIER;
    let declared = driver::facts(names, |name| kernel.parameter_info(index, name));
    if is_declared_object(&declared) {
        return Parameter::Object;
    }
    let mut attempt = |value| kernel.set(index, value);
    let space = declared.value(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    match space {
        cl::CL_KERNEL_ARG_ADDRESS_LOCAL => return Parameter::Local,
        cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => {
            return Parameter::Pointer;
        }
        _ => {}
    }
    if attempt(Value::Size(HANDLE)).is_ok() {
        let any_size = attempt(Value::Size(3 * HANDLE)).is_ok();
        return if any_size {
            Parameter::Local
        } else {
            Parameter::Pointer
        };
    }
    let takes = |size: &usize| attempt(Value::Bytes(&ZEROS[..*size])).is_ok();
    let sizes: usize = (0..8).map(|power| 1 << power).filter(takes).sum();
    let zeros = attempt(Value::Bytes(&ZEROS[..HANDLE]));
    match (zeros, manner) {
        (Err(cl::CL_INVALID_ARG_SIZE), _) => Parameter::Value(sizes),
        (Err(_), _) => Parameter::Object,
        _ if sizes != HANDLE => Parameter::Value(sizes),
        (_, Manner::TakesShortValues) if attempt(Value::Bytes(&ZEROS[..6])).is_err() => {
            Parameter::Object
        }
        (_, Manner::TakesShortValues) => Parameter::Value(sizes),
        // Only a typedef can hide a sampler.
        _ if is_built_in_type(&declared.text(cl::CL_KERNEL_ARG_TYPE_NAME)) => {
            Parameter::Value(sizes)
        }
        _ => Parameter::Unknown,
    }
}

fn is_declared_object(declared: &Facts) -> bool {
    let access: u32 = declared.value(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER);
    let pipe = declared.value::<u64>(cl::CL_KERNEL_ARG_TYPE_QUALIFIER)
        & u64::from(cl::CL_KERNEL_ARG_TYPE_PIPE)
        != 0;
    let name = declared.text(cl::CL_KERNEL_ARG_TYPE_NAME);
    let has_access = (cl::CL_KERNEL_ARG_ACCESS_READ_ONLY..=cl::CL_KERNEL_ARG_ACCESS_READ_WRITE)
        .contains(&access);
    pipe || has_access && !name.ends_with('*') || name == "sampler_t" || name == "queue_t"
}

fn is_built_in_type(name: &str) -> bool {
    let scalar = name
        .trim_start_matches('u')
        .trim_end_matches(|c: char| c.is_ascii_digit());
    ["char", "short", "int", "long", "half", "float", "double"].contains(&scalar)
}
