//! The one folder that each worker may write, and the compile caches that pass through it.
//!
//! A spare is confined to its room before its ticket is known. When a session takes it, one of that
//! ticket's earlier home folders is renamed into the room, and it is shelved again afterwards. So no
//! two workers ever share a folder, and no ticket sees another's.
//!
//! ```text
//! workers/PROVIDER/lock            held while that provider runs
//! workers/PROVIDER/ROOM/{home,tmp}
//! homes/TENANT/{0,1,…}             one for each session that the tenant has had at once
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ldgpu_link::{home, keys};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

/// The most home folders that are kept for one tenant.
const SHELF: u32 = 8;

/// A tenant's folders are removed when they have not been used for this long.
const UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

/// A provider that is starting has its folder a moment before its lock.
const SETTLED: Duration = Duration::from_secs(60);

pub(crate) struct Folders {
    own: TempDir,
    _lock: File,
    homes: PathBuf,
}

/// A worker's folder. Dropping it shelves its home and removes the rest.
pub(crate) struct Room {
    folder: TempDir,
    homes: PathBuf,
    shelf: Option<PathBuf>,
}

impl Folders {
    /// Makes this provider's folder in `cache`, and clears away what is stale there.
    pub(crate) fn open(cache: &Path) -> io::Result<Self> {
        let (workers, homes) = (cache.join("workers"), cache.join("homes"));
        home::create_private(&workers)?;
        home::create_private(&homes)?;
        let unlocked =
            |folder: &Path| File::open(folder.join("lock")).is_ok_and(|f| f.try_lock().is_ok());
        sweep(&workers, SETTLED, unlocked)?;
        sweep(&homes, UNUSED, |_| true)?;
        let own = TempDir::with_prefix_in("", workers)?;
        let lock = File::create(own.path().join("lock"))?;
        lock.lock()?;
        Ok(Self {
            own,
            _lock: lock,
            homes,
        })
    }

    pub(crate) fn room(&self) -> io::Result<Room> {
        let folder = TempDir::with_prefix_in("", self.own.path())?;
        home::create_private(&folder.path().join("home/.cache"))?;
        home::create_private(&folder.path().join("tmp"))?;
        Ok(Room {
            folder,
            homes: self.homes.clone(),
            shelf: None,
        })
    }
}

impl Room {
    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The variables that lead a driver to this room.
    pub(crate) fn environment(&self) -> [(&'static str, PathBuf); 3] {
        let places = [
            ("HOME", "home"),
            ("XDG_CACHE_HOME", "home/.cache"),
            ("TMPDIR", "tmp"),
        ];
        places.map(|(name, place)| (name, self.path().join(place)))
    }

    /// Brings in one of `tenant`'s home folders, if one is free. Without it, kernels compile anew.
    pub(crate) fn let_to(&mut self, tenant: &str) {
        let shelf = self.homes.join(keys::file_name(tenant));
        let arrival = self.path().join("arrival");
        if slots(&shelf).any(|slot| fs::rename(slot, &arrival).is_ok()) {
            let home = self.path().join("home");
            // A driver that is still starting must always find a home, but NFS cannot exchange.
            if renameat_with(CWD, &arrival, CWD, &home, RenameFlags::EXCHANGE).is_err() {
                let aside = self.path().join("aside");
                let moves = [(&home, &aside), (&arrival, &home), (&aside, &arrival)];
                let _ = moves
                    .into_iter()
                    .try_for_each(|(from, to)| fs::rename(from, to));
            }
            fill_in(&arrival, &home);
        }
        self.shelf = Some(shelf);
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let home = self.path().join("home");
        if let Some(shelf) = &self.shelf
            && home.symlink_metadata().is_ok_and(|found| found.is_dir())
            && home::create_private(shelf).is_ok()
        {
            // Renaming fails where the slot holds a folder that is not empty.
            slots(shelf).any(|slot| fs::rename(&home, slot).is_ok());
        }
    }
}

/// Moves what `home` lacks into it from `fresh`, since a driver makes its folders only once, when
/// it starts. A client's code has had `home`, so no link there is followed.
fn fill_in(fresh: &Path, home: &Path) {
    for entry in fs::read_dir(fresh).into_iter().flatten().flatten() {
        let (made, kept) = (entry.path(), home.join(entry.file_name()));
        match kept.symlink_metadata() {
            Ok(found) if found.is_dir() => fill_in(&made, &kept),
            Ok(_) => {}
            Err(_) => drop(fs::rename(made, kept)),
        }
    }
}

fn slots(shelf: &Path) -> impl Iterator<Item = PathBuf> {
    (0..SHELF).map(|slot| shelf.join(slot.to_string()))
}

/// Removes the entries of `folder` that are `stale` and have not changed for `age`.
fn sweep(folder: &Path, age: Duration, stale: impl Fn(&Path) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let changed = entry.metadata().and_then(|found| found.modified());
        let old = changed.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age));
        if old && stale(&entry.path()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
