//! The workloads of `rooflight bench`, as rooflight-candle and as candle spell them.

use candle_core::DType::{self, BF16, F16, F32, I32, U8};
use candle_core::{Device, Result, Tensor};
use rooflight_candle::{Random, Sample, map, ops, random, reduce, rotary_emb, stock};

const M: usize = 1 << 20;
const EPS: f32 = 1e-5;
/// candle's running sum is a product with a square matrix, which past this side takes GiB.
const LONGEST_CUMSUM: usize = 16384;

pub type Op = Box<dyn Fn(&[Tensor]) -> Result<Tensor>>;

pub struct Cell {
    pub name: String,
    pub inputs: Box<dyn Fn() -> Result<Vec<Tensor>>>,
    pub rooflight: Op,
    /// None where candle has no such op.
    pub candle: Option<Op>,
    /// Whether the two should agree, which random ops do not.
    pub comparable: bool,
}

/// How an input is made from a contiguous tensor.
type Input = (DType, Vec<usize>, fn(Tensor) -> Result<Tensor>);

fn whole(dtype: DType, shape: &[usize]) -> Input {
    (dtype, shape.to_vec(), Ok)
}

struct Grid {
    device: Device,
    shrink: usize,
    cells: Vec<Cell>,
}

impl Grid {
    /// An input whose first extent shrinks.
    fn rows(&self, dtype: DType, shape: &[usize]) -> Input {
        let mut input = whole(dtype, shape);
        input.1[0] = (shape[0] / self.shrink).max(1);
        input
    }

    fn add<const N: usize>(
        &mut self,
        name: impl Into<String>,
        inputs: [Input; N],
        rooflight: impl Fn(&[Tensor]) -> Result<Tensor> + 'static,
        candle: impl Fn(&[Tensor]) -> Result<Tensor> + 'static,
    ) -> &mut Cell {
        let device = self.device.clone();
        let make = move |(stream, (dtype, shape, arrange)): (u64, &Input)| {
            let values = random::fill(Random::normal(0).stream(stream), &shape[..], F32, &device)?;
            arrange(map::to_dtype(&if dtype.is_int() { (values.abs()? * 20.0)? } else { values }, *dtype)?)
        };
        self.cells.push(Cell {
            name: name.into(),
            inputs: Box::new(move || (0..).zip(&inputs).map(&make).collect()),
            rooflight: Box::new(rooflight),
            candle: Some(Box::new(candle)),
            comparable: true,
        });
        self.cells.last_mut().expect("one was just added")
    }

    fn maps(&mut self) {
        macro_rules! binary {
            ($name:literal, $op:ident, $a:expr, $b:expr) => {
                self.add($name, [$a, $b], |x| map::$op(&x[0], &x[1]), |x| x[0].$op(&x[1]))
            };
        }
        let (long, bytes) = (self.rows(F32, &[64 * M]), self.rows(U8, &[256 * M]));
        let (side, length) = (8192 / self.shrink.isqrt(), 64 * M / self.shrink);
        binary!("add f32 [64M]", broadcast_add, long.clone(), long.clone());
        binary!("add u8 [256M]", broadcast_add, bytes.clone(), bytes);
        binary!("lt f32 [64M]", broadcast_lt, long.clone(), long.clone());
        binary!(
            "mul bf16 [16384,4096]*[4096]",
            broadcast_mul,
            self.rows(BF16, &[16384, 4096]),
            whole(BF16, &[4096])
        );
        binary!(
            "div f32 [16384,4096]/[16384,1]",
            broadcast_div,
            self.rows(F32, &[16384, 4096]),
            self.rows(F32, &[16384, 1])
        );
        binary!(
            "add f32 [8192,8192]+transposed",
            broadcast_add,
            whole(F32, &[side; 2]),
            (F32, vec![side; 2], |x| x.t())
        );
        let permuted: Input = (BF16, self.rows(BF16, &[8, 2048, 32, 128]).1, |x| x.transpose(1, 2));
        binary!(
            "add bf16 [8,32,2048,128]+permuted(0,2,1,3)",
            broadcast_add,
            self.rows(BF16, &[8, 32, 2048, 128]),
            permuted
        );
        let shifted: Input = (BF16, vec![length + 1], |x| x.narrow(0, 1, x.elem_count() - 1));
        binary!("add bf16 x[1:]+y[:-1] [64M]", broadcast_add, shifted, whole(BF16, &[length]));
        let halves = self.rows(BF16, &[16384, 8192]);
        self.add(
            "silu_mul bf16 halves of [16384,8192]",
            [halves],
            |x| ops::swiglu(&x[0]),
            |x| stock::swiglu(&x[0]),
        );
        self.add("powi(5) f32 [64M]", [long], |x| map::powi(&x[0], 5), |x| x[0].sqr()?.sqr()? * &x[0]);
    }

    fn folds(&mut self) {
        macro_rules! fold {
            ($op:ident, $dtype:expr, $shape:expr, $dims:expr) => {{
                let (input, axes) =
                    (self.rows($dtype, &$shape), format!("{:?}", $dims).replace(['(', ')', ' '], ""));
                let name = format!("{} {}", stringify!($op), label($dtype, &$shape));
                let name = match $shape[..] {
                    [_] | [1, _] => name,
                    _ => format!("{name} {} {axes}", if axes.contains(',') { "axes" } else { "axis" }),
                };
                self.add(name, [input], move |x| reduce::$op(&x[0], $dims), move |x| x[0].$op($dims))
            }};
        }
        fold!(sum, F32, [256 * M], 0);
        fold!(sum, BF16, [32768, 4096], 1);
        fold!(sum, F32, [4 * M, 16], 1);
        fold!(sum, F32, [16384, 4096], 0);
        fold!(sum, F32, [4 * M, 16], 0);
        fold!(sum, BF16, [128, 1024, 1024], 1);
        fold!(sum, F32, [64, 256, 56, 56], (0, 2, 3));
        fold!(max, F16, [32768, 4096], 1);
        fold!(argmax, BF16, [1024, 128_256], 1);
        fold!(argmax, F32, [256 * M], 0);
        fold!(argmax, F32, [1, 128_256], 1);
        for (dtype, shape, axis) in [
            (I32, &[128 * M][..], 0),
            (F32, &[128 * M], 0),
            (F32, &[M, 64], 1),
            (BF16, &[16384, 4096], 1),
            (F32, &[256, 128_256], 1),
            (F32, &[16384, 4096], 0),
            (F32, &[M, 32], 0),
            (F32, &[1, 128_256], 1),
        ] {
            let fits = self.rows(dtype, shape).1[axis] <= LONGEST_CUMSUM;
            fold!(cumsum, dtype, shape, axis).candle.take_if(|_| !fits);
        }
    }

    fn softmaxes(&mut self) {
        let shapes =
            [(BF16, [M / 2, 128]), (BF16, [16384, 4096]), (F32, [16384, 4096]), (BF16, [4096, 32768])];
        let vocabularies =
            [(BF16, [2048, 50257]), (BF16, [1024, 128_256]), (F32, [512, 262_144]), (F32, [1, 128_256])];
        for (dtype, shape) in shapes.into_iter().chain(vocabularies) {
            let (name, input) = (format!("softmax {}", label(dtype, &shape)), self.rows(dtype, &shape));
            self.add(name, [input], |x| ops::softmax_last_dim(&x[0]), |x| stock::softmax_last_dim(&x[0]));
        }
        let scores = self.rows(BF16, &[128, 1024, 1024]);
        self.add(
            "softmax scale+mask bf16 [128,1024,1024]",
            [scores.clone(), whole(BF16, &[1024, 1024])],
            |x| ops::attention_softmax(&x[0], 0.125, Some(&x[1]), false),
            |x| stock::attention_softmax(&x[0], 0.125, Some(&x[1]), false),
        );
        self.add(
            "softmax causal bf16 [128,1024,1024]",
            [scores],
            |x| ops::attention_softmax(&x[0], 0.125, None, true),
            |x| stock::attention_softmax(&x[0], 0.125, None, true),
        );
    }

    fn norms(&mut self) {
        let shapes =
            [[M / 2, 128], [M / 8, 576], [16384, 4096], [4096, 16384], [1, 4096]].map(|shape| (BF16, shape));
        for (dtype, shape) in shapes.into_iter().chain([(F32, [16384, 4096])]) {
            self.add(
                format!("rms_norm {}", label(dtype, &shape)),
                [self.rows(dtype, &shape), whole(dtype, &shape[1..])],
                |x| ops::rms_norm(&x[0], &x[1], EPS),
                |x| stock::rms_norm(&x[0], &x[1], EPS),
            );
        }
        self.add(
            "add_rms_norm bf16 [16384,4096]",
            [self.rows(BF16, &[16384, 4096]), self.rows(BF16, &[16384, 4096]), whole(BF16, &[4096])],
            |x| Ok(ops::add_rms_norm(&x[0], &x[1], &x[2], EPS)?.0),
            |x| Ok(stock::add_rms_norm(&x[0], &x[1], &x[2], EPS)?.0),
        );
        for (dtype, shape) in [(BF16, [65536, 768]), (F32, [16384, 4096])] {
            self.add(
                format!("layer_norm {}", label(dtype, &shape)),
                [self.rows(dtype, &shape), whole(dtype, &shape[1..]), whole(dtype, &shape[1..])],
                |x| ops::layer_norm(&x[0], &x[1], &x[2], EPS),
                |x| stock::layer_norm(&x[0], &x[1], &x[2], EPS),
            );
        }
    }

    /// The tables are bf16 too, which candle needs.
    fn ropes(&mut self) {
        macro_rules! rope {
            ($kind:literal, $op:ident, $shape:expr, $tokens:literal) => {
                self.add(
                    format!("rope {} {}", $kind, label(BF16, &$shape)),
                    [self.rows(BF16, &$shape), whole(BF16, &[$tokens, 64]), whole(BF16, &[$tokens, 64])],
                    |x| rotary_emb::$op(&x[0], &x[1], &x[2]),
                    |x| stock::$op(&x[0], &x[1], &x[2]),
                )
            };
        }
        rope!("half", rope, [8, 32, 2048, 128], 2048);
        rope!("interleaved", rope_i, [8, 32, 2048, 128], 2048);
        rope!("thd", rope_thd, [8, 2048, 32, 128], 2048);
        rope!("half", rope, [1, 32, 1, 128], 1);
    }

    /// A fill's input only gives the shape, dtype and device.
    fn draws(&mut self) {
        type Fill = fn(&Tensor, f64, f64) -> Result<Tensor>;
        let fills: [(_, _, _, Fill); 3] = [
            ("uniform", F32, Random::uniform(1), Tensor::rand_like),
            ("normal", F32, Random::normal(1), Tensor::randn_like),
            ("normal", BF16, Random::normal(1), Tensor::randn_like),
        ];
        for (name, dtype, ours, theirs) in fills {
            self.add(
                format!("{name} {}", label(dtype, &[256 * M])),
                [self.rows(dtype, &[256 * M])],
                move |x| random::fill(ours, x[0].shape(), dtype, x[0].device()),
                move |x| theirs(&x[0], 0.0, 1.0),
            )
            .comparable = false;
        }
        for shape in [[1, 128_256], [64, 128_256]] {
            let draw = |x: &[Tensor]| Sample::new(1, 0).temperature(0.8 / 3.0).top_p(0.9).run(&x[0]);
            self.add(format!("sample top-p {}", label(F32, &shape)), [whole(F32, &shape)], draw, draw)
                .candle = None;
        }
    }
}

fn label(dtype: DType, shape: &[usize]) -> String {
    let extent = |(axis, &extent): (usize, &usize)| match extent {
        _ if extent.is_multiple_of(M) => format!("{}M", extent / M),
        _ if axis == 0 && extent.is_multiple_of(65536) => format!("{}K", extent >> 10),
        _ => extent.to_string(),
    };
    format!("{} [{}]", dtype.as_str(), shape.iter().enumerate().map(extent).collect::<Vec<_>>().join(","))
}

/// Names give the full sizes. `shrink` divides the first extent of each large cell.
pub fn grid(device: &Device, shrink: usize) -> Vec<Cell> {
    let mut grid = Grid { device: device.clone(), shrink, cells: Vec::new() };
    [Grid::maps, Grid::folds, Grid::softmaxes, Grid::norms, Grid::ropes, Grid::draws]
        .iter()
        .for_each(|add| add(&mut grid));
    grid.cells
}
