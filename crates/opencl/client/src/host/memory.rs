//! Host memory that transfers read and write.
//!
//! A provider can make the client touch a [`Region`] only while its command is pending, and only
//! within its rows. Nothing else of the program's memory is reachable from the network.

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use ldgpu_opencl_protocol::{Outcome, cl};
use ldgpu_stream::Source;
use rustix::mm::{self, MapFlags, ProtFlags};

/// Shorter rows cost more to receive one by one than to copy twice.
const SHORT_ROW: usize = 512;

/// Adjacent bytes that belong to the program, or that this library has mapped for it.
#[derive(Clone)]
pub(crate) struct Span {
    start: usize,
    length: usize,
    pages: Option<Arc<Pages>>,
}

struct Pages(usize, usize);

/// Rows of bytes, with padding between them that is never touched.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Bytes per row, rows per slice, and slices.
    pub(crate) sides: [usize; 3],
    /// The distance between rows and between slices.
    pub(crate) pitches: [usize; 2],
}

/// The host's side of one transfer.
pub(crate) struct Region {
    span: Span,
    layout: Layout,
    open: RwLock<bool>,
}

impl Layout {
    pub(crate) fn line(length: usize) -> Self {
        Self {
            sides: [length, 1, 1],
            pitches: [length; 2],
        }
    }

    /// How far a byte of this column, row and slice is from the first.
    pub(crate) fn offset(&self, [byte, row, slice]: [usize; 3]) -> Option<usize> {
        let [row_pitch, slice_pitch] = self.pitches;
        slice
            .checked_mul(slice_pitch)?
            .checked_add(row.checked_mul(row_pitch)?)?
            .checked_add(byte)
    }

    /// From the first byte to just past the last.
    pub(crate) fn extent(&self) -> Option<usize> {
        let [bytes, rows, slices] = self.sides;
        self.offset([bytes, rows.checked_sub(1)?, slices.checked_sub(1)?])
    }
}

impl Span {
    /// # Safety
    /// The program keeps these bytes valid, and does not race on them, for as long as the
    /// specification says of the call that named them.
    pub(crate) unsafe fn lent(start: usize, length: usize) -> Self {
        Self {
            start,
            length,
            pages: None,
        }
    }

    /// Zeroed pages that take memory only once they are touched. With an address, they are exactly
    /// there or the call fails.
    pub(crate) fn map(address: Option<usize>, length: usize) -> Outcome<Self> {
        let mut flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        flags.set(MapFlags::FIXED_NOREPLACE, address.is_some());
        let (hint, access) = (
            address.unwrap_or(0) as *mut _,
            ProtFlags::READ | ProtFlags::WRITE,
        );
        // SAFETY: with these flags the kernel replaces nothing.
        let start = unsafe { mm::mmap_anonymous(hint, length, access, flags) }
            .map_err(|_| cl::CL_OUT_OF_HOST_MEMORY)?;
        // Faulting small pages in costs more than the transfer that fills them.
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(start, length, mm::Advice::LinuxHugepage) };
        let pages = Some(Arc::new(Pages(start as usize, length)));
        let span = Self {
            start: start as usize,
            length,
            pages,
        };
        address
            .is_none_or(|address| address == span.start)
            .then_some(span)
            .ok_or(cl::CL_OUT_OF_HOST_MEMORY)
    }

    pub(crate) fn address(&self) -> usize {
        self.start
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn part(&self, offset: usize, length: usize) -> Outcome<Self> {
        let fits = offset
            .checked_add(length)
            .is_some_and(|end| end <= self.length);
        fits.then(|| Self {
            start: self.start + offset,
            length,
            pages: self.pages.clone(),
        })
        .ok_or(cl::CL_INVALID_VALUE)
    }

    /// The rows that begin at `offset`.
    pub(crate) fn region(&self, offset: usize, mut layout: Layout) -> Outcome<Arc<Region>> {
        let span = self.part(offset, layout.extent().ok_or(cl::CL_INVALID_VALUE)?)?;
        let [bytes, rows, slices] = layout.sides;
        if (rows == 1 || layout.pitches[0] == bytes)
            && (slices == 1 || layout.pitches[1] == bytes * rows)
        {
            layout = Layout::line(span.length);
        }
        Ok(Arc::new(Region {
            span,
            layout,
            open: RwLock::new(true),
        }))
    }

    /// Copies as much as both spans have.
    pub(crate) fn copy_from(&self, source: &Self) {
        // SAFETY: both spans are valid for their lengths.
        unsafe {
            std::ptr::copy(
                source.start as *const u8,
                self.start as *mut u8,
                self.length.min(source.length),
            )
        };
    }

    pub(crate) fn fill(&self, pattern: &[u8]) {
        // SAFETY: the span is valid for its length.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start as *mut u8, self.length) };
        bytes
            .chunks_exact_mut(pattern.len())
            .for_each(|place| place.copy_from_slice(pattern));
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: every span of these pages is gone.
        let _ = unsafe { mm::munmap(self.0 as *mut _, self.1) };
    }
}

impl Region {
    /// Its size with no padding.
    pub(crate) fn bytes(&self) -> usize {
        self.layout.sides.iter().product()
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.span.start..self.span.start + self.span.length
    }

    /// Gives the memory back to the program, once nothing is using it.
    pub(crate) fn close(&self) {
        *self.open.write().unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// Lets `fill` write a range of the unpadded bytes. `None` means that it is not there to write.
    pub(crate) fn receive<E>(
        &self,
        range: Range<usize>,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        let row = self.layout.sides[0];
        if row >= SHORT_ROW || range.len() <= row || range.end > self.bytes() {
            return self.fill_rows(range, fill);
        }
        let mut packed = vec![0; range.len()];
        let filled = fill(&mut packed);
        let mut rest = packed.as_slice();
        if filled.is_ok() {
            self.fill_rows(range, |row| rest.read_exact(row))?.ok()?;
        }
        Some(filled)
    }

    fn fill_rows<E>(
        &self,
        range: Range<usize>,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        self.visit(range, |start, length| {
            // SAFETY: `visit` passes only addresses within the span, while it is the command's.
            fill(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, length) })
        })
    }

    fn visit<E>(
        &self,
        mut range: Range<usize>,
        mut visit: impl FnMut(usize, usize) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if !*open || range.end > self.bytes() {
            return None;
        }
        let [bytes, rows, _] = self.layout.sides;
        let first = range.start.checked_div(bytes).unwrap_or(0);
        let mut place = [range.start - first * bytes, first % rows, first / rows];
        while !range.is_empty() {
            let [byte, row, slice] = place;
            let length = range.len().min(bytes - byte);
            if let Err(error) = visit(self.span.start + self.layout.offset(place)?, length) {
                return Some(Err(error));
            }
            range.start += length;
            place = match row + 1 {
                next if next < rows => [0, next, slice],
                _ => [0, 0, slice + 1],
            };
        }
        Some(Ok(()))
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes());
        self.lend(0..self.bytes(), &mut |part| bytes.extend_from_slice(part));
        bytes
    }
}

impl Source for Region {
    fn lend(&self, range: Range<usize>, take: &mut dyn FnMut(&[u8])) -> bool {
        let show = |start, length| {
            // SAFETY: `visit` passes only addresses within the span, while it is the command's.
            take(unsafe { std::slice::from_raw_parts(start as *const u8, length) });
            Ok::<(), ()>(())
        };
        self.visit(range, show).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_keeps_to_its_rows_and_its_time() {
        let span = Span::map(None, 32).unwrap();
        let region = span
            .region(
                1,
                Layout {
                    sides: [2, 2, 2],
                    pitches: [3, 8],
                },
            )
            .unwrap();
        let ones = |part: &mut [u8]| {
            part.fill(1);
            Ok::<(), ()>(())
        };
        assert!(region.receive(0..9, ones).is_none());
        assert!(region.receive(1..8, ones).is_some());
        let all = span.region(0, Layout::line(15)).unwrap().to_vec();
        assert_eq!(all, [0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1, 1, 0]);
        region.close();
        assert!(region.receive(0..1, ones).is_none());
        assert!(!region.lend(0..1, &mut |_| {}));
        assert!(span.region(30, Layout::line(3)).is_err());
    }

    #[test]
    fn pages_are_never_mapped_over_others() {
        let span = Span::map(None, 4096).unwrap();
        assert!(Span::map(Some(span.address()), 4096).is_err());
    }
}
