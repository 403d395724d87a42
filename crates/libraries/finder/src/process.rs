//! Asks the system which libraries this process has loaded.

use std::path::PathBuf;

#[cfg(unix)]
pub(crate) fn loaded_libraries() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the pointer that was given to it below.
        let (name, paths) = unsafe { ((*info).dlpi_name, &mut *paths.cast::<Vec<PathBuf>>()) };
        if !name.is_null() {
            // SAFETY: the name is a C string that lives for the length of the call.
            let name = unsafe { CStr::from_ptr(name) }.to_bytes();
            // The program's name is empty, and the kernel's own library has no file.
            if name.contains(&b'/') {
                paths.push(crate::disk::tidy(OsStr::from_bytes(name).as_ref()));
            }
        }
        0
    }

    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `visit` uses the pointer as the vector that it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}

#[cfg(windows)]
pub(crate) fn loaded_libraries() -> Vec<PathBuf> {
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
    use windows_sys::Win32::System::ProcessStatus::EnumProcessModules;
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut modules = Vec::new();
    let (mut room, mut needed) = (0, 4096);
    while needed > room {
        room = needed;
        modules.resize(room as usize / size_of::<usize>(), std::ptr::null_mut());
        // SAFETY: `modules` has `room` bytes.
        if unsafe {
            EnumProcessModules(
                GetCurrentProcess(),
                modules.as_mut_ptr(),
                room,
                &raw mut needed,
            )
        } == 0
        {
            return Vec::new();
        }
    }
    modules.truncate(needed as usize / size_of::<usize>());
    const LONGEST_PATH: u32 = 32768;
    let mut name = vec![0; LONGEST_PATH as usize];
    let path = |module| {
        // SAFETY: `name` has that length. A module that has been unloaded since gives 0.
        let length = unsafe { GetModuleFileNameW(module, name.as_mut_ptr(), LONGEST_PATH) };
        (length > 0).then(|| OsString::from_wide(&name[..length as usize]).into())
    };
    // The first module is the program.
    modules.into_iter().skip(1).filter_map(path).collect()
}
