//! Describes this machine's platforms as remote programs are to see them: no more than both the
//! driver and ldgpu support.

use ldgpu_opencl_protocol::{DeviceDescription, Facts, PlatformDescription, cl};

use crate::driver::{self, Device, Platform};
use crate::{Error, extensions};

/// Every platform with all of its devices, in the loader's order.
pub fn describe(memory_limit: Option<usize>) -> Result<Vec<PlatformDescription>, Error> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let describe = |platform: &Platform| {
        let names = cl::CL_PLATFORM_PROFILE..=cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION;
        let names = names.chain([cl::CL_PLATFORM_ICD_SUFFIX_KHR]);
        let mut facts = driver::facts(names, |name| platform.info(name));
        extensions::filter(
            &mut facts,
            cl::CL_PLATFORM_EXTENSIONS,
            cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION,
        );
        cap_version(
            &mut facts,
            cl::CL_PLATFORM_VERSION,
            cl::CL_PLATFORM_NUMERIC_VERSION,
        );
        let default = platform
            .devices(cl::CL_DEVICE_TYPE_DEFAULT)
            .unwrap_or_default();
        let devices = (devices(platform).iter())
            .map(|one| DeviceDescription {
                default: default.contains(one),
                ..device(one, memory_limit)
            })
            .collect();
        PlatformDescription {
            facts,
            devices,
            cores,
            memory_limit,
        }
    };
    Ok(driver::platforms()
        .map_err(Error::NoLoader)?
        .iter()
        .map(describe)
        .collect())
}

/// `CL_DEVICE_TYPE_ALL` leaves out custom devices.
pub(crate) fn devices(platform: &Platform) -> Vec<Device> {
    let mut devices = platform.devices(cl::CL_DEVICE_TYPE_ALL).unwrap_or_default();
    let mut custom = platform
        .devices(cl::CL_DEVICE_TYPE_CUSTOM)
        .unwrap_or_default();
    custom.retain(|device| !devices.contains(device));
    devices.append(&mut custom);
    devices
}

pub(crate) fn device(device: &Device, memory_limit: Option<usize>) -> DeviceDescription {
    let mut facts = driver::facts(extensions::device_queries(), |name| device.info(name));
    extensions::filter(
        &mut facts,
        cl::CL_DEVICE_EXTENSIONS,
        cl::CL_DEVICE_EXTENSIONS_WITH_VERSION,
    );
    cap_version(
        &mut facts,
        cl::CL_DEVICE_VERSION,
        cl::CL_DEVICE_NUMERIC_VERSION,
    );
    let svm =
        facts.value::<u64>(cl::CL_DEVICE_SVM_CAPABILITIES) & cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    facts.amend(cl::CL_DEVICE_SVM_CAPABILITIES, &svm.to_le_bytes());
    // Programs that see unified memory skip the maps that carry their data across.
    facts.amend(
        cl::CL_DEVICE_HOST_UNIFIED_MEMORY,
        &cl::CL_FALSE.to_le_bytes(),
    );
    for name in [
        cl::CL_DEVICE_GLOBAL_MEM_SIZE,
        cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE,
        cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
    ] {
        let size = facts
            .value::<usize>(name)
            .min(memory_limit.unwrap_or(usize::MAX));
        facts.amend(name, &size.to_le_bytes());
    }
    DeviceDescription {
        facts,
        default: false,
    }
}

fn cap_version(facts: &mut Facts, text: u32, number: u32) {
    const NEWEST: u32 = 3 << 22;
    if facts.value::<u32>(number) >> 12 > NEWEST >> 12 {
        facts.amend(number, &NEWEST.to_le_bytes());
        let version = facts.text(text);
        let rest = version.splitn(3, ' ').nth(2).unwrap_or_default();
        facts.amend(text, format!("OpenCL 3.0 {rest}\0").as_bytes());
    }
}
