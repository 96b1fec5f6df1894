//! Steps that no program can hold. Each runs as its own op, on arguments that are stored.

use crate::error::Result;
use crate::layout::Shape;
use crate::ops::call::{Call, Outputs};
use crate::ops::map::Expression;
use crate::ops::same_or_computed;
use crate::ops::{linear_scan::LinearScan, reduce::Reduce, rope::Rope, scan::Scan, top_k::TopK};
use crate::plan::Origin;
use crate::view::Region;
use crate::{DType, Device, Layout, Tensor, View};

/// The tensors in these ops only hold the place of its arguments.
#[derive(Clone, Debug)]
pub enum Apart {
    /// Of x, and perhaps offsets.
    Scan(Scan),
    /// Of x and offsets.
    Segments(Reduce),
    /// Of b, a, an initial state if it has one, and perhaps offsets.
    Linear { op: LinearScan<'static>, has_initial: bool },
    /// Of x, the cosines, the sines, and perhaps positions.
    Rope(Rope<'static>),
    /// The indices alone.
    TopK(TopK),
}

impl Apart {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scan(op) => op.name(),
            Self::Segments(op) => op.name(),
            Self::Linear { .. } => "linear_scan",
            Self::Rope(_) => "rope",
            Self::TopK(_) => "top_k",
        }
    }

    pub fn result_dtype(&self, x: DType) -> Result<DType> {
        match self {
            Self::Scan(op) => op.result_dtype(x, None),
            Self::Segments(op) => op.result_dtype(x, 0, None),
            Self::Linear { op, .. } => same_or_computed(x, op.dtype),
            Self::Rope(_) => Ok(x),
            Self::TopK(op) => Ok(op.index_dtype.unwrap_or(DType::I64)),
        }
    }

    /// Checks the arguments, as the op does.
    pub fn shape(&self, arguments: &[(DType, &[usize])]) -> Result<Shape> {
        let device = Device::cpu();
        let unstored = |&(dtype, shape): &(DType, &[usize])| {
            Ok(Region {
                place: device.place(),
                origin: Origin::nowhere(dtype),
                layout: Layout::contiguous(shape)?,
            })
        };
        let regions = arguments.iter().map(unstored).collect::<Result<Vec<_>>>()?;
        let mut results = [None; 2];
        self.apply(&mut Call::new(&device, Outputs::Described(&mut results)), &regions, None)?;
        Ok(results[0].iter().flat_map(|(_, layout)| layout.shape()).copied().collect())
    }

    /// A half that a pass has stored, or is to store for a later one, is f32. Where the op cannot go from the one
    /// dtype to the other, a copy does.
    pub fn run(&self, device: &Device, arguments: &[Region], out: &Region) -> Result<()> {
        let mut arguments = arguments.to_vec();
        let (from, to) = (arguments[0].dtype(), out.dtype());
        if let Self::TopK(_) = self {
            // SAFETY: nothing reads it.
            let values = unsafe { Tensor::uninit(device, from, out.shape())? };
            let outs = [values.region(), out];
            return Call::run(self.name(), device, Outputs::Given(&outs), |call| {
                self.apply(call, &arguments, None)
            });
        }
        let narrows = from.is_float() && from.size() > to.size();
        let widens = from != to && matches!(self, Self::Rope(_));
        if !narrows && !widens {
            return self.write(device, &arguments, out);
        }
        if widens && !narrows {
            Expression::copy(device.backend(), &arguments[0], out)?;
            arguments[0] = *out;
            return self.write(device, &arguments, out);
        }
        // SAFETY: the op fills it, or fails and it is dropped.
        let wide = unsafe { Tensor::uninit(device, from, out.shape())? };
        self.write(device, &arguments, wide.region())?;
        Expression::copy(device.backend(), wide.region(), out)
    }

    fn write(&self, device: &Device, arguments: &[Region], out: &Region) -> Result<()> {
        let outs = [out];
        Call::run(self.name(), device, Outputs::Given(&outs), |call| {
            self.apply(call, arguments, Some(out.dtype()))
        })
    }

    fn apply(&self, call: &mut Call<'_>, arguments: &[Region], dtype: Option<DType>) -> Result<()> {
        let (x, view) = (&arguments[0], |number: usize| arguments.get(number).copied().map(View::of));
        let needed = |number| View::of(arguments[number]);
        match *self {
            Self::Scan(op) => dtype.map_or(op, |dtype| op.dtype(dtype)).apply_in(call, x, arguments.get(1)),
            Self::Segments(ref op) => {
                dtype.iter().fold(op.clone(), |op, &dtype| op.dtype(dtype)).offsets(needed(1)).apply(call, x)
            }
            Self::Linear { op, has_initial } => {
                let (initial, offsets) =
                    (view(2).filter(|_| has_initial), view(2 + usize::from(has_initial)));
                LinearScan { a: needed(1).into(), initial, offsets, dtype: dtype.or(op.dtype), ..op }
                    .apply(call, x)
            }
            Self::TopK(op) => op.apply(call, x),
            Self::Rope(op) => {
                Rope { cos: needed(1), sin: needed(2), positions: view(3), ..op }.apply(call, x)
            }
        }
    }
}
