//! Strides, offsets and options drawn from a seed, valid and not. A call gives what it gives for a dense copy of its
//! input, or an error. It never panics, and writes nothing but the elements of an output that it fills.

use rooflight::{
    Binary, Cast, DType, Device, LayerNorm, Layout, Random, Reduce, Result, Rope, Sample, Scan, Softmax,
    Tensor, Unary, View, ViewMut,
};

const ROOM: usize = 4096;
const CANARY: f32 = -12345.0;
const WILD_INTEGERS: [isize; 7] = [isize::MIN, isize::MIN / 2, -9, 0, 9, 1 << 40, isize::MAX];
const WILD_FLOATS: [f64; 6] = [f64::NEG_INFINITY, -1.0, 0.0, 1e300, f64::INFINITY, f64::NAN];

#[derive(Clone)]
struct Dice(std::vec::IntoIter<u32>);

impl Dice {
    fn new(seed: u64) -> Result<Self> {
        Ok(Self(Random::bits(seed).run(&Device::cpu(), DType::U32, &[64])?.to_vec::<u32>()?.into_iter()))
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.next().expect("there are enough words") as usize % count
    }

    /// Now and then one of `wild` instead.
    fn mostly<T: Copy>(&mut self, usual: &[T], wild: &[T]) -> T {
        let items = if self.below(8) == 0 { wild } else { usual };
        items[self.below(items.len())]
    }

    fn axis(&mut self) -> isize {
        self.mostly(&[-1, -1, -2, 0, 1], &WILD_INTEGERS)
    }

    fn count(&mut self) -> usize {
        self.mostly(&[1, 2], &WILD_INTEGERS) as usize
    }

    fn float(&mut self) -> f64 {
        self.mostly(&[0.5, 1.0], &WILD_FLOATS)
    }

    /// The element at which the memory starts, and a layout from there.
    fn placement(&mut self, shape: &[usize]) -> Result<(usize, Layout)> {
        let mut least = 1;
        let mut stride = |&extent: &usize| {
            let stride = self.mostly(&[least, least + 1, 2 * least, -least], &WILD_INTEGERS);
            least = (stride.unsigned_abs() % 512 * extent % 512) as isize;
            stride
        };
        let mut strides: Vec<_> = shape.iter().rev().map(&mut stride).collect();
        strides.reverse();
        Ok((self.mostly(&[0, 1, 7], &[ROOM - 9, ROOM - 1, ROOM]), Layout::strided(shape, &strides)?))
    }
}

/// The op that the dice name, into `out` if there is one.
fn call(mut dice: Dice, x: View<'_>, out: Option<ViewMut<'_>>) -> Result<Option<Tensor>> {
    let cpu = &Device::cpu();
    macro_rules! run {
        ($op:expr $(, $other:expr)?) => {
            match out {
                Some(out) => $op.run_into(cpu, x $(, $other)?, out).map(|()| None),
                None => $op.run(cpu, x $(, $other)?).map(Some),
            }
        };
    }
    match dice.below(9) {
        0 => run!(Unary::powi(dice.count() as i32)),
        1 => run!(Binary::subtract(), x.transpose(dice.axis(), dice.axis())?),
        2 => run!(Binary::add(), x.narrow(dice.axis(), dice.count(), dice.count())?.step_by(0, dice.axis())?),
        3 => run!(Reduce::var().axes(&[dice.axis(), dice.axis()][..dice.below(3)]).ddof(dice.count())),
        4 => run!(Scan::sum().axis(dice.axis()).reverse(dice.below(2) == 0)),
        5 => run!(Softmax::new().axis(dice.axis()).scale(dice.float()).causal(true).window(dice.count())),
        6 => run!(LayerNorm::new(dice.float())),
        7 => {
            let table = Random::uniform(0).run(cpu, DType::F32, &[2, 1])?;
            run!(Rope::new(&table, &table).seq_axis(dice.axis().saturating_sub(1)))
        }
        _ => run!(
            Sample::new(1, dice.count()).top_k(dice.count()).top_p(dice.float()).temperature(dice.float())
        ),
    }
}

fn floats(view: View<'_>) -> Result<Vec<f32>> {
    Cast::to(DType::F32).run(&Device::cpu(), view)?.to_vec()
}

/// Strides decide the order of a sum.
fn agree(got: &[f32], wanted: &[f32]) -> bool {
    let close =
        |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-5 * b.abs().max(1.0) || a.is_nan() && b.is_nan();
    got.len() == wanted.len() && got.iter().zip(wanted).all(close)
}

/// Whether the call ran into its output. An error here is a refused view.
fn trial(seed: u64, values: &[f32], memory: &mut [f32]) -> Result<bool> {
    let (mut dice, op) = (Dice::new(2 * seed)?, Dice::new(2 * seed + 1)?);
    let shape: Vec<_> = (0..dice.below(4)).map(|_| dice.mostly(&[1, 2, 2, 3, 5], &[0, 17])).collect();
    let (start, layout) = dice.placement(&shape)?;
    let x = View::from_slice(&values[start..], layout)?;
    let dense = Cast::to(DType::F32).run(&Device::cpu(), x)?;
    let wanted = match (call(op.clone(), x, None), call(op.clone(), dense.view(), None)) {
        (Ok(Some(got)), Ok(Some(wanted))) => {
            assert!(agree(&floats(got.view())?, &floats(wanted.view())?), "seed {seed}");
            Some(wanted)
        }
        (Err(_), Err(_)) => None,
        other => panic!("seed {seed}: {other:?}"),
    };

    let (start, layout) = dice.placement(wanted.as_ref().map_or(&shape, Tensor::shape))?;
    let mut out = ViewMut::from_slice(&mut memory[start..], layout)?;
    let ran = call(op, x, Some(out.view_mut())).is_ok();
    if ran {
        let wanted = wanted.unwrap_or_else(|| panic!("seed {seed} ran only into an output"));
        assert!(agree(&floats(out.view())?, &floats(wanted.view())?), "seed {seed}");
    }
    let written = memory.iter().filter(|&&value| value != CANARY).count();
    assert_eq!(written, if ran { layout.len() } else { 0 }, "seed {seed}");
    Ok(ran)
}

#[test]
fn any_call_is_right_or_refused() -> Result<()> {
    const SEEDS: u64 = 50_000;
    let values = Random::normal(0).run(&Device::cpu(), DType::F32, &[ROOM])?.to_vec::<f32>()?;
    let ran = (0..SEEDS).filter(|&seed| matches!(trial(seed, &values, &mut [CANARY; ROOM]), Ok(true))).count()
        as u64;
    assert!((SEEDS / 10..SEEDS / 2).contains(&ran), "{ran} calls ran, so one side is hardly tested");
    Ok(())
}
