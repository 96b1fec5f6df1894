//! An output with one axis, of which the data decide where each element is written.

use super::{Axis, Lines, MapPlan, OUT, Origin, Program};

#[derive(Clone, Copy, Debug)]
pub struct OutputLine {
    pub origin: Origin,
    /// Not 0.
    pub length: usize,
    pub step: isize,
}

impl OutputLine {
    #[inline(always)]
    pub fn at(self, index: usize) -> Origin {
        self.origin.offset(index as isize * self.step)
    }

    /// What follows its first `skipped` elements, if anything does.
    pub fn after(self, skipped: usize) -> Option<Self> {
        (skipped < self.length).then(|| Self {
            origin: self.at(skipped),
            length: self.length - skipped,
            ..self
        })
    }

    /// Gives `run` the map that fills it with zeros.
    pub fn zero<T>(self, run: impl FnOnce(&MapPlan) -> T) -> T {
        let (mut program, mut lines) = (Program::default(), Lines::default());
        program.push_constant(0, self.origin.dtype);
        lines.line = Axis { extent: self.length, strides: [0; _] };
        lines.line.strides[OUT] = self.step;
        run(&MapPlan { out: self.origin, program: &program, lines })
    }
}
