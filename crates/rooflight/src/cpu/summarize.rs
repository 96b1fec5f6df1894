//! The fixed order in which the summaries of a bundle's tiles are merged: tile by tile within a stretch, then stretch
//! by stretch.

use std::ops::Range;

use super::parallel;
use super::simd::TileShape;
use super::summary::{FIELDS, Summary};
use super::tile::Patch;
use super::tiling::Crew;
use super::workspace::{Scratch, Workspace};

/// The tiles of one bundle's input, by number. One that is computed is left in [`Scratch::computed`].
pub type Tiles<'a> = &'a (dyn Fn(usize, Scratch) -> (TileShape, Patch) + Sync);

/// A way to summarise the tiles of one bundle.
pub trait Summarize: Sync {
    /// Summarises one tile.
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch);

    unsafe fn merge(&self, into: Summary, later: Summary);

    /// Extends a summary by one tile, and may overwrite `spare`.
    unsafe fn absorb(&self, tile: usize, into: Summary, spare: Summary, scratch: Scratch) {
        self.describe(tile, spare, scratch);
        self.merge(into, spare);
    }
}

/// Summarises some tiles in order.
pub unsafe fn summarize_tiles(how: &dyn Summarize, tiles: Range<usize>, into: Summary, workspace: Workspace) {
    let spare = workspace.tile_summary(into.lines());
    how.describe(tiles.start, into, workspace.scratch);
    for tile in tiles.skip(1) {
        how.absorb(tile, into, spare, workspace.scratch);
    }
}

impl Crew {
    /// Summarises a bundle of `lines` lines, with the same bits whoever does the work.
    #[inline(always)]
    pub unsafe fn summarize(self, how: &dyn Summarize, lines: usize, workspace: Workspace) -> Summary {
        let total = workspace.bundle_summary(lines);
        if self.tiles == 1 {
            how.describe(0, total, workspace.scratch);
        } else {
            self.summarize_stretches(how, lines, workspace);
        }
        total
    }

    unsafe fn summarize_stretches(self, how: &dyn Summarize, lines: usize, workspace: Workspace) {
        let (total, next) = (workspace.bundle_summary(lines), workspace.stretch_summary(lines));
        let stretches = self.stretches();
        if !self.shared {
            summarize_tiles(how, self.tiles_of(0), total, workspace);
            for stretch in 1..stretches {
                summarize_tiles(how, self.tiles_of(stretch), next, workspace);
                how.merge(total, next);
            }
            return;
        }
        let mut memory = Vec::<u64>::with_capacity(stretches * FIELDS * lines);
        let partials = Summary::new(memory.as_mut_ptr().cast(), lines);
        parallel::for_each(stretches, self.traffic, &|stretches| {
            Workspace::with(|workspace| {
                // Neighbouring partials share cache lines, so each is built apart and written once.
                let partial = workspace.stretch_summary(lines);
                for stretch in stretches {
                    summarize_tiles(how, self.tiles_of(stretch), partial, workspace);
                    partials.nth(stretch).copy_from(partial);
                }
            });
        });
        total.copy_from(partials);
        for stretch in 1..stretches {
            how.merge(total, partials.nth(stretch));
        }
    }

    /// Runs `work` on ranges that together make all the tiles. It must leave the workspace's summaries alone.
    #[inline(always)]
    pub fn for_each(self, workspace: Workspace, work: &(dyn Fn(Range<usize>, Scratch) + Sync)) {
        if self.shared {
            parallel::for_each(self.tiles, self.traffic, &|tiles| {
                Workspace::with(|own| work(tiles, own.scratch))
            });
        } else {
            work(0..self.tiles, workspace.scratch);
        }
    }
}
