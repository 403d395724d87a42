//! Where a transfer's bytes are on the device, and how both ends cut it into the same chunks.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::MemoryId;

/// The most bytes in one message of a transfer. Larger transfers travel on the bulk lanes.
pub const CHUNK: usize = 1 << 20;

/// Something on the device that holds bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// A buffer as one row of bytes.
    Buffer(MemoryId),
    /// A buffer as rows and slices of bytes, with these pitches.
    Rectangle(MemoryId, [usize; 2]),
    /// An image, in pixels.
    Image(MemoryId),
    /// Shared virtual memory as one row of bytes, which starts at address zero.
    Svm,
}

impl Target {
    /// The memory object, if there is one.
    pub fn memory(self) -> Option<MemoryId> {
        match self {
            Self::Buffer(id) | Self::Rectangle(id, _) | Self::Image(id) => Some(id),
            Self::Svm => None,
        }
    }
}

/// A corner within a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// What it is in.
    pub target: Target,
    /// Its element, row and slice.
    pub origin: [usize; 3],
}

/// A box of elements. On the wire its rows follow one another with no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Area {
    /// Its first corner.
    pub place: Place,
    /// Its elements per row, rows per slice, and slices.
    pub region: [usize; 3],
    /// The bytes in an element: a pixel's size for an image, and otherwise one.
    pub element: usize,
}

impl Area {
    /// `length` bytes in one row.
    pub fn line(target: Target, offset: usize, length: usize) -> Self {
        let place = Place {
            target,
            origin: [offset, 0, 0],
        };
        Self {
            place,
            region: [length, 1, 1],
            element: 1,
        }
    }

    /// Its size on the wire, unless that overflows.
    pub fn bytes(&self) -> Option<usize> {
        self.region
            .iter()
            .try_fold(self.element, |total, side| total.checked_mul(*side))
    }

    /// How many chunks it has.
    pub fn chunks(&self) -> usize {
        self.cut().map_or(0, |(axis, step)| {
            self.region[axis].div_ceil(step) * self.region[axis + 1..].iter().product::<usize>()
        })
    }

    /// One chunk, with the range of the whole area's bytes that it holds.
    pub fn chunk(&self, index: usize) -> Option<(Self, Range<usize>)> {
        let (axis, step) = self.cut().filter(|_| index < self.chunks())?;
        let (mut chunk, mut rest, mut start, mut stride) = (*self, index, 0, self.element);
        for (side, length) in self.region.into_iter().enumerate() {
            if side >= axis {
                let step = if side == axis { step } else { 1 };
                let steps = length.div_ceil(step);
                let offset = rest % steps * step;
                rest /= steps;
                chunk.place.origin[side] = self.place.origin[side].checked_add(offset)?;
                chunk.region[side] = step.min(length - offset);
                start += offset * stride;
            }
            stride *= length;
        }
        Some((chunk, start..start + chunk.bytes()?))
    }

    /// The axis along which chunks are cut, and how far each reaches along it. A chunk spans all of
    /// the axes before that one, so its bytes are adjacent on the wire.
    fn cut(&self) -> Option<(usize, usize)> {
        self.bytes()
            .filter(|bytes| *bytes > 0 && self.element <= CHUNK)?;
        let row = self.element * self.region[0];
        let units = [self.element, row, row * self.region[1]];
        let axis = units.iter().rposition(|unit| *unit <= CHUNK)?;
        Some((axis, CHUNK / units[axis]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_tile_an_area_in_wire_order() {
        let place = Place {
            target: Target::Svm,
            origin: [3, 5, 7],
        };
        let regions = [
            [1, 1, 1],
            [CHUNK + 1, 3, 2],
            [700, 900, 3],
            [9, 9, 90_000],
            [CHUNK, 1, 1],
        ];
        for (region, element) in regions
            .into_iter()
            .flat_map(|region| [1, 3, 16].map(|e| (region, e)))
        {
            let (area, mut next) = (
                Area {
                    place,
                    region,
                    element,
                },
                0,
            );
            for index in 0..area.chunks() {
                let (chunk, range) = area.chunk(index).unwrap();
                let [x, y, z] = [0, 1, 2].map(|side| chunk.place.origin[side] - place.origin[side]);
                assert_eq!(range.start, next);
                assert_eq!(range.start, ((z * region[1] + y) * region[0] + x) * element);
                assert!((1..=CHUNK).contains(&range.len()));
                next = range.end;
            }
            assert_eq!(Some(next), area.bytes());
            assert!(area.chunk(area.chunks()).is_none());
        }
    }

    #[test]
    fn empty_and_overflowing_areas_have_no_chunks() {
        let mut area = Area::line(Target::Svm, 0, 0);
        assert_eq!(area.chunks(), 0);
        area.region = [usize::MAX, 2, 1];
        assert_eq!(area.chunks(), 0);
    }
}
