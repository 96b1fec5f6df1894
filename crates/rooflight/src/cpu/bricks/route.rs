//! Moves a brick between an operand and a target, by lists of where its dense runs are.

use crate::DType;
use crate::cpu::simd::{Isa, prefetch, with_mover};
use crate::cpu::tile::{Patch, prefetch_span};
use crate::cpu::tuning::{CACHE_LINE, MAX_LANES};
use crate::plan::Origin;

/// A side joins the inner list if that has fewer offsets than the first, or would have no more than the second.
const INNER_OFFSETS: [usize; 2] = [16, 256];

/// In the operand, and in the target.
type Both = [isize; 2];

/// One side of a brick.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub length: usize,
    pub strides: Both,
    /// The operand's entries that it takes, if those are not the first in order.
    pub picks: Option<&'a [isize]>,
}

impl Side<'_> {
    /// Repeats a list of offsets at each of its entries. Elements have this `size`.
    fn repeat(self, list: &mut Vec<Both>, size: usize) {
        let steps = self.strides.map(|stride| stride * size as isize);
        let shifted = |[own, target]: Both, entry: usize| {
            let pick = self.picks.map_or(entry as isize, |picks| picks[entry]);
            [own + pick * steps[0], target + entry as isize * steps[1]]
        };
        if let [only] = list[..] {
            list.clear();
            return list.extend((0..self.length).map(|entry| shifted(only, entry)));
        }
        let count = list.len();
        list.resize(count * self.length, [0; 2]);
        let (first, later) = list.split_at_mut(count);
        for (copy, entry) in later.chunks_exact_mut(count).zip(1..) {
            copy.iter_mut().zip(&*first).for_each(|(own, &first)| *own = shifted(first, entry));
        }
        first.iter_mut().for_each(|own| *own = shifted(*own, 0));
    }
}

/// A run starts at each sum of an outer offset and an inner one. They go in the operand's order, since the target is
/// mostly a buffer, which is in cache and spans few pages.
#[derive(Default)]
pub struct Route {
    /// In bytes, as are the offsets.
    run: usize,
    /// Where the two are dense along different long sides, what is transposed in place of each run.
    planes: Option<[Patch; 2]>,
    outer: Vec<Both>,
    inner: Vec<Both>,
}

impl Route {
    /// A side of one entry may pick only the first.
    pub fn lay<'a>(&mut self, dtype: DType, sides: impl Iterator<Item = Side<'a>>) {
        let (mut sides, mut run): (Vec<_>, _) = (sides.filter(|side| side.length > 1).collect(), 1);
        sides.sort_by_key(|side| side.strides[0].unsigned_abs());
        while let Some(dense) = sides.iter().position(|side| side.picks.is_none() && side.strides == [run; 2])
        {
            run *= sides.remove(dense).length as isize;
        }
        let dense_in = |end: usize| {
            sides
                .iter()
                .position(|side| side.picks.is_none() && side.strides[end] == 1 && side.length >= MAX_LANES)
        };
        self.planes = dense_in(0).zip(dense_in(1)).filter(|_| run == 1).map(|(rows, columns)| {
            let plane = [sides[rows], sides[columns]];
            sides.remove(rows.max(columns));
            sides.remove(rows.min(columns));
            [0, 1].map(|end| {
                Patch::new(
                    Origin::nowhere(dtype),
                    plane.map(|side| side.length),
                    plane.map(|side| side.strides[end]),
                )
            })
        });
        self.run = run as usize * dtype.size();
        for list in [&mut self.outer, &mut self.inner] {
            list.clear();
            list.push([0; 2]);
        }
        for side in sides {
            let (inner, [few, most]) = (self.inner.len(), INNER_OFFSETS);
            let joins = self.outer.len() == 1 && (inner < few || inner * side.length <= most);
            side.repeat(if joins { &mut self.inner } else { &mut self.outer }, dtype.size());
        }
    }

    /// Meanwhile it prefetches the brick that lies so many bytes `ahead`, as does [`scatter`](Self::scatter).
    pub unsafe fn gather(&self, isa: Isa, operand: *mut u8, target: *mut u8, ahead: isize) {
        if let Some(planes) = self.planes {
            return self.each_plane(planes, [operand, target], |[from, to]| to.assign(isa, from));
        }
        with_mover!(self.run, |mover| self.each_run([operand, target], ahead, |from, to| mover(from, to)))
    }

    pub unsafe fn scatter(&self, isa: Isa, target: *mut u8, operand: *mut u8, ahead: isize) {
        if let Some(planes) = self.planes {
            return self.each_plane(planes, [operand, target], |[to, from]| to.assign(isa, from));
        }
        with_mover!(self.run, |mover| self.each_run([operand, target], ahead, |to, from| mover(from, to)))
    }

    fn each_plane(&self, mut planes: [Patch; 2], starts: [*mut u8; 2], work: impl Fn([Patch; 2])) {
        for outer in &self.outer {
            for inner in &self.inner {
                for end in 0..2 {
                    planes[end].origin.address = starts[end].wrapping_offset(outer[end] + inner[end]);
                }
                work(planes);
            }
        }
    }

    #[inline(always)]
    fn each_run(&self, starts: [*mut u8; 2], ahead: isize, work: impl Fn(*mut u8, *mut u8)) {
        let (run, inner) = (self.run, &self.inner[..]);
        // Short runs share a cache line, and so a prefetch.
        let (fours, rest) = if 4 * run <= CACHE_LINE { inner.as_chunks::<4>() } else { (&[][..], inner) };
        for outer in &self.outer {
            let (operand, target) =
                (starts[0].wrapping_offset(outer[0]), starts[1].wrapping_offset(outer[1]));
            let wanted = |inner: &Both| operand.wrapping_offset(ahead).wrapping_offset(inner[0]);
            let work =
                |inner: &Both| work(operand.wrapping_offset(inner[0]), target.wrapping_offset(inner[1]));
            for four in fours {
                prefetch(wanted(&four[0]));
                four.iter().for_each(work);
            }
            for inner in rest {
                if run <= CACHE_LINE {
                    prefetch(wanted(inner));
                } else if ahead != 0 {
                    prefetch_span(wanted(inner), run);
                }
                work(inner);
            }
        }
    }
}
