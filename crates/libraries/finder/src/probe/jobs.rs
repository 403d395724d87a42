//! What runs in a child. Whatever these libraries do, the harm stays there.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{DriverAnswer, ProbeError};
use crate::Load;
use crate::doctor::Platform;

pub(super) fn load(order: &[Load]) -> Result<Option<String>, ProbeError> {
    open_all(order)?;
    Ok(order.last().map(|last| last.path.display().to_string()))
}

pub(super) fn driver_version(path: &Path) -> Result<DriverAnswer, ProbeError> {
    let driver = open(path, 0)?;
    let mut answer = DriverAnswer {
        path: Some(path.display().to_string()),
        ..DriverAnswer::default()
    };
    let mut version = 0;
    // SAFETY: this is the signature in `cuda.h`.
    unsafe {
        let get = driver.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(c"cuDriverGetVersion");
        answer.status = get.ok().map(|get| get(&raw mut version));
    }
    answer.version = u32::try_from(version).ok().filter(|version| *version > 0);
    Ok(answer)
}

pub(super) fn driver_devices(order: &[Load]) -> Result<DriverAnswer, ProbeError> {
    let (Some(driver), Some(last)) = (open_all(order)?, order.last()) else {
        return Ok(DriverAnswer::default());
    };
    let mut answer = driver_version(&last.path)?;
    // SAFETY: these are the signatures in `cuda.h`, and each buffer is as long as is said.
    unsafe {
        let init = driver
            .get::<unsafe extern "C" fn(u32) -> c_int>(c"cuInit")
            .map_err(refused)?;
        answer.status = Some(init(0));
        if answer.status == Some(0)
            && let Ok(get) =
                driver.get::<unsafe extern "C" fn(*mut c_int, c_int) -> c_int>(c"cuDeviceGet")
            && let Ok(name) = driver
                .get::<unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int>(c"cuDeviceGetName")
        {
            let device = |ordinal| {
                let (mut device, mut buffer) = (0, [0; 256]);
                (get(&raw mut device, ordinal) == 0 && name(buffer.as_mut_ptr(), 255, device) == 0)
                    .then(|| text(&buffer))
            };
            answer.devices = (0..1024).map_while(device).collect();
        }
    }
    Ok(answer)
}

type Handle = *mut c_void;
type Info = unsafe extern "C" fn(Handle, u32, usize, *mut u8, *mut usize) -> i32;

/// The start of the table that every object of a `cl_khr_icd` driver points to.
#[repr(C)]
struct Dispatch {
    _get_platform_ids: usize,
    get_platform_info: Info,
    get_device_ids: unsafe extern "C" fn(Handle, u64, u32, *mut Handle, *mut u32) -> i32,
    get_device_info: Info,
}

const PLATFORM_VERSION: u32 = 0x0901;
const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_NAME: u32 = 0x102b;
const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;

/// Speaks to the driver as OpenCL's loader does, so that one bad driver hides no other.
pub(super) fn opencl_platforms(path: &Path) -> Result<Vec<Platform>, ProbeError> {
    type Platforms = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;
    let driver = open(path, 0)?;
    // SAFETY: these are the signatures and the layout that `cl_khr_icd` lays down, and each buffer
    // is as long as is said.
    unsafe {
        let extension = driver.get::<unsafe extern "C" fn(*const c_char) -> Option<Platforms>>(
            c"clGetExtensionFunctionAddress",
        );
        let platforms = extension.map_err(refused)?(c"clIcdGetPlatformIDsKHR".as_ptr());
        let platforms = platforms
            .ok_or_else(|| ProbeError::Refused("it lacks clIcdGetPlatformIDsKHR".into()))?;
        let info = |get: Info, object, name| {
            let mut buffer = [0; 1024];
            get(
                object,
                name,
                buffer.len() - 1,
                buffer.as_mut_ptr(),
                null_mut(),
            );
            text(&buffer)
        };
        let describe = |platform: Handle| {
            let table = &**platform.cast::<*const Dispatch>();
            let devices = handles(|room, list, count| {
                (table.get_device_ids)(platform, DEVICE_TYPE_ALL, room, list, count)
            });
            Platform {
                name: info(table.get_platform_info, platform, PLATFORM_NAME),
                version: info(table.get_platform_info, platform, PLATFORM_VERSION),
                devices: devices
                    .into_iter()
                    .map(|device| info(table.get_device_info, device, DEVICE_NAME))
                    .collect(),
            }
        };
        Ok(handles(|room, list, count| platforms(room, list, count))
            .into_iter()
            .map(describe)
            .collect())
    }
}

fn handles(get: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Vec<Handle> {
    const ROOM: u32 = 256;
    let (mut list, mut count) = (vec![null_mut(); ROOM as usize], 0);
    let status = get(ROOM, list.as_mut_ptr(), &raw mut count);
    list.truncate(if status == 0 { count as usize } else { 0 });
    list
}

fn open_all(order: &[Load]) -> Result<Option<ManuallyDrop<Library>>, ProbeError> {
    order.iter().try_fold(None, |_, load| {
        let deep = cfg_select! {
            target_env = "gnu" => libc::RTLD_DEEPBIND,
            _ => 0,
        };
        open(
            &load.path,
            RTLD_GLOBAL | if load.deep_bind { deep } else { 0 },
        )
        .map(Some)
    })
}

fn open(path: &Path, flags: c_int) -> Result<ManuallyDrop<Library>, ProbeError> {
    // SAFETY: the library's initialisers can harm only this child.
    unsafe { Library::open(Some(path), RTLD_NOW | flags) }
        .map(ManuallyDrop::new)
        .map_err(refused)
}

fn refused(error: libloading::Error) -> ProbeError {
    let cause = std::error::Error::source(&error).map(ToString::to_string);
    ProbeError::Refused(cause.unwrap_or_else(|| error.to_string()))
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer)
        .unwrap_or_default()
        .to_string_lossy()
        .trim()
        .to_owned()
}
