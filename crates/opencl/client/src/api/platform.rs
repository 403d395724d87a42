//! Platforms and devices.

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, Query, STRING_LISTS, cl, require};

use super::c::{self, Answer, Out, Raw, Room, Text};
use crate::core::{self, Device, Platform, address};

#[entry(clGetPlatformIDs)]
fn platforms(room: Room<Raw>) -> Outcome {
    room.check()?;
    room.fill(
        Platform::all()
            .iter()
            .map(|platform| address(platform) as Raw),
    );
    require(!Platform::all().is_empty(), cl::CL_PLATFORM_NOT_FOUND_KHR)
}

#[entry(clIcdGetPlatformIDsKHR)]
fn platforms_for_loader(room: Room<Raw>) -> Outcome {
    platforms(room)
}

#[entry(clGetPlatformInfo)]
fn platform_info(platform: Raw, name: u32, answer: Answer) -> Outcome {
    answer.list(Platform::find(platform as usize)?.facts.get(name)?)
}

#[entry(clGetExtensionFunctionAddress)]
fn extension_function(name: Text) -> Raw {
    match name.get().unwrap_or_default() {
        b"clIcdGetPlatformIDsKHR" => clIcdGetPlatformIDsKHR as Raw,
        // ocl-icd looks this one up here.
        b"clGetPlatformInfo" => clGetPlatformInfo as Raw,
        b"clCreateProgramWithILKHR" => super::clCreateProgramWithIL as Raw,
        b"clCreateCommandQueueWithPropertiesKHR" => {
            super::clCreateCommandQueueWithProperties as Raw
        }
        b"clGetKernelSubGroupInfoKHR" => super::clGetKernelSubGroupInfo as Raw,
        _ => Raw::default(),
    }
}

#[entry(clGetExtensionFunctionAddressForPlatform)]
fn extension_function_of(platform: Raw, name: Text) -> Raw {
    Platform::find(platform as usize).map_or(Raw::default(), |_| extension_function(name))
}

/// This is only a hint.
#[entry(clUnloadCompiler)]
fn unload_compiler() -> Outcome {
    Ok(())
}

#[entry(clUnloadPlatformCompiler)]
fn unload_compiler_of(platform: Raw) -> Outcome {
    require(!platform.is_null(), cl::CL_INVALID_PLATFORM)
        .and(Platform::find(platform as usize).map(drop))
}

#[entry(clGetDeviceIDs)]
fn devices(platform: Raw, kind: u64, room: Room<Raw>) -> Outcome {
    let platform = Platform::find(platform as usize)?;
    room.check()?;
    let devices = platform
        .devices_of(kind)
        .inspect_err(|_| room.total.set(0))?;
    room.fill(devices.iter().map(|device| address(&**device) as Raw));
    Ok(())
}

#[entry(clGetDeviceInfo)]
fn device_info(device: Raw, name: u32, answer: Answer) -> Outcome {
    let device = Device::find(device)?;
    match name {
        cl::CL_DEVICE_PLATFORM => answer.value(address(device.platform())),
        cl::CL_DEVICE_PARENT_DEVICE => {
            answer.handle(device.parent.as_ref().map(|(parent, _)| parent))
        }
        cl::CL_DEVICE_REFERENCE_COUNT => answer.value(core::count(&*device)),
        _ if STRING_LISTS.contains(&name) => {
            let strings = device.facts.get(name)?.split_inclusive(|byte| *byte == 0);
            let terminated = strings.filter(|string| string.ends_with(&[0]));
            answer.list(
                &terminated
                    .map(|string| string.as_ptr() as usize)
                    .collect::<Vec<_>>(),
            )
        }
        _ => answer.list(device.facts.get(name)?),
    }
}

#[entry(clCreateSubDevices)]
unsafe fn partition(device: Raw, properties: *const isize, room: Room<Raw>) -> Outcome {
    let device = Device::find(device)?;
    require(
        !properties.is_null() && (room.capacity > 0 || !room.is_given()),
        cl::CL_INVALID_VALUE,
    )?;
    // SAFETY: every scheme has a value after its name. A list of counts runs on to a zero.
    let properties = unsafe {
        let length = match *properties {
            cl::CL_DEVICE_PARTITION_BY_COUNTS => {
                (1..)
                    .take_while(|position| *properties.add(*position) != 0)
                    .count()
                    + 1
            }
            cl::CL_DEVICE_PARTITION_EQUALLY | cl::CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN => 2,
            _ => return Err(cl::CL_INVALID_VALUE),
        };
        c::slice(properties, length).unwrap_or_default()
    };
    let (total, parts) = device.partition(
        properties.to_vec(),
        if room.is_given() {
            room.capacity as usize
        } else {
            0
        },
    )?;
    room.fill(parts.iter().map(|part| core::publish(part) as Raw));
    room.total.set(total);
    Ok(())
}

/// A platform's own devices are not counted.
#[entry(clRetainDevice)]
fn retain(device: Raw) -> Outcome {
    Device::find(device)?
        .parent
        .as_ref()
        .map_or(Ok(()), |_| core::retain::<Device, _>(device))
}

#[entry(clReleaseDevice)]
fn release(device: Raw) -> Outcome {
    Device::find(device)?
        .parent
        .as_ref()
        .map_or(Ok(()), |_| core::release::<Device, _>(device))
}

#[entry(clGetDeviceAndHostTimer)]
fn both_timers(device: Raw, on_device: Out<u64>, on_host: Out<u64>) -> Outcome {
    timers(device, Some(on_device), &on_host)
}

#[entry(clGetHostTimer)]
fn host_timer(device: Raw, on_host: Out<u64>) -> Outcome {
    timers(device, None, &on_host)
}

/// Both clocks are the provider's, so that they agree with each other.
fn timers(device: Raw, on_device: Option<Out<u64>>, on_host: &Out<u64>) -> Outcome {
    let device = Device::find(device)?;
    require(
        on_host.is_given() && on_device.as_ref().is_none_or(Out::is_given),
        cl::CL_INVALID_VALUE,
    )?;
    let bytes = device
        .platform()
        .session()?
        .query(Query::Timers(device.id, on_device.is_some()))?;
    let [device, host]: [u64; 2] =
        bytemuck::try_pod_read_unaligned(&bytes).map_err(|_| cl::CL_OUT_OF_RESOURCES)?;
    on_device.inspect(|place| place.set(device));
    on_host.set(host);
    Ok(())
}
