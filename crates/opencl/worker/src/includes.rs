//! Lays out the client's headers beneath the working folder, for the driver's compiler to find.
//!
//! The folder is named after its contents, so a driver that caches by options sees every change.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use ldgpu_opencl_protocol::{Includes, MIRROR};

pub(crate) struct Mirror<'a> {
    root: String,
    includes: &'a Includes,
}

impl<'a> Mirror<'a> {
    pub(crate) fn lay_out(includes: &'a Includes) -> io::Result<Self> {
        static WRITING: Mutex<()> = Mutex::new(());
        let mut hasher = DefaultHasher::new();
        includes.hash(&mut hasher);
        let root = format!("headers-{:016x}", hasher.finish());
        let _alone = ldgpu_link::lock(&WRITING);
        if !includes.files.is_empty() && !fs::exists(&root)? {
            let draft = tempfile::tempdir_in(".")?;
            for (path, contents) in &includes.files {
                let path = draft.path().join(mirrored(path)?);
                fs::create_dir_all(path.parent().unwrap_or(&path))?;
                fs::write(path, contents)?;
            }
            for folder in &includes.waypoints {
                fs::create_dir_all(draft.path().join(mirrored(folder)?))?;
            }
            for (link, target) in &includes.links {
                let link = mirrored(link)?;
                let top: PathBuf = link.iter().skip(1).map(|_| "..").collect();
                let link = draft.path().join(link);
                fs::create_dir_all(link.parent().unwrap_or(&link))?;
                std::os::unix::fs::symlink(top.join(mirrored(target)?), link)?;
            }
            // Links keep spaces and quotes out of the options, which every driver splits its own way.
            for (number, folder) in includes.folders.iter().enumerate() {
                fs::create_dir_all(draft.path().join(mirrored(folder)?))?;
                std::os::unix::fs::symlink(
                    mirrored(folder)?,
                    draft.path().join(number.to_string()),
                )?;
            }
            fs::rename(draft.keep(), &root)?;
        }
        Ok(Self { root, includes })
    }

    /// The `-I` options, if there is anything to find.
    pub(crate) fn options(&self) -> Option<String> {
        let root = &self.root;
        let folders: String = (0..self.includes.folders.len())
            .map(|n| format!("-I {root}/{n} "))
            .collect();
        (!self.includes.files.is_empty()).then(|| format!("{folders}-I {root} "))
    }

    /// Puts the client's own paths into a build log.
    pub(crate) fn translate(&self, log: &str) -> String {
        let mut log = log.replace(&format!("{}/{MIRROR}/", self.root), "/");
        for (number, folder) in self.includes.folders.iter().enumerate() {
            let folder = format!("{}/", String::from_utf8_lossy(folder));
            log = log.replace(&format!("{}/{number}/", self.root), &folder);
        }
        log
    }
}

fn mirrored(path: &[u8]) -> io::Result<PathBuf> {
    let relative = Path::new(OsStr::from_bytes(path)).strip_prefix("/").ok();
    let plain = |path: &&Path| {
        path.components()
            .all(|part| matches!(part, Component::Normal(_)))
    };
    let relative = relative
        .filter(plain)
        .ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(Path::new(MIRROR).join(relative))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_the_mirror() {
        assert_eq!(
            mirrored(b"/a b/c.h").unwrap(),
            Path::new(MIRROR).join("a b/c.h")
        );
        for path in ["/a/../../x", "../x", "x", ""] {
            assert!(mirrored(path.as_bytes()).is_err(), "{path}");
        }
    }
}
