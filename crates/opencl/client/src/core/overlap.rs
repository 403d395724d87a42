//! Whether the two sides of a copy share any byte.

use std::ops::Range;

use ldgpu_opencl_protocol::{Area, Target};

use super::Memory;

impl Memory {
    pub(crate) fn overlaps(&self, area: &Area, other: &Self, other_area: &Area) -> bool {
        let ((root, base), (other_root, other_base)) = (self.root(), other.root());
        if root != other_root {
            return false;
        }
        if let Target::Image(_) = area.place.target {
            return (0..3).all(|side| {
                area.place.origin[side].abs_diff(other_area.place.origin[side]) < area.region[side]
            });
        }
        meet(rows(area, base), rows(other_area, other_base))
    }
}

/// The bytes of each row, in rising order. The area is within its buffer.
fn rows(area: &Area, base: usize) -> impl Iterator<Item = Range<usize>> {
    let ([x, y, z], [bytes, rows, slices]) = (area.place.origin, area.region);
    let [row_pitch, slice_pitch] = if let Target::Rectangle(_, pitches) = area.place.target {
        pitches
    } else {
        [0; 2]
    };
    (0..rows * slices).map(move |row| {
        let start = base + x + (y + row % rows) * row_pitch + (z + row / rows) * slice_pitch;
        start..start + bytes
    })
}

fn meet(
    mut left: impl Iterator<Item = Range<usize>>,
    mut right: impl Iterator<Item = Range<usize>>,
) -> bool {
    let mut rows = (left.next(), right.next());
    while let (Some(first), Some(second)) = &rows {
        if first.end <= second.start {
            rows.0 = left.next();
        } else if second.end <= first.start {
            rows.1 = right.next();
        } else {
            return true;
        }
    }
    false
}
