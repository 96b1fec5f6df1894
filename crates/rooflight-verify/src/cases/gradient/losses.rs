//! Log-probabilities, cross-entropy and dropout, and their gradients.

use rooflight::DType::{BF16, F32, I32, I64};
use rooflight::{CrossEntropy, Dropout, Expr, LossReduction, Random, Tensor, TokenLogprobs};

use super::add_rows;
use super::rows::{log_sum_exp, mean};
use crate::array::{HostArray, compute_type};
use crate::call::{Input, Recipe, given, tensor};
use crate::cases::hard::known;
use crate::cases::{Cases, INF, NAN, Tier, Trial, nth};
use crate::data::Data;
use crate::failure::Verdict;
use crate::ops::gradient::tape::{Var, total};
use crate::ops::gradient::{Formula, Taped};

const NO_IDS: &[i64] = &[];
const IGNORED: f64 = -100.0;

/// A row's log-softmax, and the logsumexp of its logits.
fn logs_of<'t>(x: &Taped<'t>, row: &[Var<'t>], scale: f64, cap: Option<f64>) -> (Vec<Var<'t>>, Var<'t>) {
    let logits: Vec<_> =
        row.iter().map(|&own| cap.map_or(own * scale, |cap| (own * (scale / cap)).tanh() * cap)).collect();
    let whole = log_sum_exp(x.tape, &logits);
    (logits.iter().map(|&own| (own - whole).of_size((own.size + whole.size).max(1.0))).collect(), whole)
}

fn class_of(id: Var<'_>, classes: usize) -> Option<usize> {
    (id.value != IGNORED).then(|| id.value.rem_euclid(classes as f64) as usize)
}

/// One for each row, with some from the end and some ignored.
fn ids_for(x: &Input, turn: usize) -> Input {
    let last = x.length() as f64 - 1.0;
    let ids = Data::Given(vec![(last / 3.0).floor(), last, IGNORED, 0.0, -1.0]);
    tensor(nth(&[I64, I32], turn), &x.shape[..x.shape.len() - 1]).holding(ids)
}

fn per_row(x: &Input) -> Input {
    tensor(compute_type(x.dtype), &x.shape[..x.shape.len() - 1])
}

fn logprobs(entropy: bool, scale: f64, cap: Option<f64>) -> Formula {
    let op = TokenLogprobs::new(NO_IDS).scale(scale);
    let op = cap.map_or(op, |cap| op.softcap(cap));
    Formula::new(
        format_args!("token_logprobs(entropy={entropy},scale={scale},cap={cap:?})"),
        move |x| x[0].token_logprobs_with(op, &x[1])[usize::from(entropy)].clone(),
        move |x| {
            let of_row = |(row, &id): (&[_], _)| {
                let (logs, _) = logs_of(&x[0], row, scale, cap);
                let terms: Vec<_> =
                    logs.iter().filter(|own| own.value > -INF).map(|&own| own.exp() * own).collect();
                if entropy {
                    -total(x[0].tape, &terms)
                } else {
                    class_of(id, row.len()).map_or(id.number(0.0), |class| logs[class])
                }
            };
            x[0].rows().zip(&x[1].vars).map(of_row).collect()
        },
    )
}

fn some_logprobs(turn: usize) -> Formula {
    logprobs(turn % 3 == 1, nth(&[1.0, 0.7, 1.0, 1.3], turn), (turn % 5 == 4).then_some(3.0))
}

#[derive(Clone, Copy, Debug)]
struct Loss {
    smoothing: f64,
    z_loss: f64,
    cap: Option<f64>,
    reduction: LossReduction,
}

const PLAIN: Loss = Loss { smoothing: 0.0, z_loss: 0.0, cap: None, reduction: LossReduction::Mean };

impl Loss {
    fn of_turn(turn: usize) -> Self {
        Self {
            smoothing: nth(&[0.0, 0.0, 0.1], turn),
            z_loss: nth(&[0.0, 0.0, 0.0, 0.01], turn),
            cap: (turn % 7 == 5).then_some(3.0),
            reduction: nth(
                &[
                    LossReduction::None,
                    LossReduction::Mean,
                    LossReduction::Mean,
                    LossReduction::Sum,
                    LossReduction::Mean,
                ],
                turn,
            ),
        }
    }

    fn in_library<'a>(self, op: CrossEntropy<'a>) -> CrossEntropy<'a> {
        let op = op.label_smoothing(self.smoothing).z_loss(self.z_loss).reduction(self.reduction);
        self.cap.map_or(op, |cap| op.softcap(cap))
    }

    /// Of the logits, the ids and perhaps the weights.
    fn formula(self) -> Formula {
        let op = self.in_library(CrossEntropy::new(NO_IDS));
        Formula::new(
            format_args!("cross_entropy {self:?}"),
            move |x| x[0].cross_entropy_with(op, &x[1], x.get(2).cloned()),
            move |x| {
                let (tape, weight) =
                    (x[0].tape, |class: usize| x.get(2).map_or(1.0, |all| all.vars[class].value));
                let (mut losses, mut kept) = (Vec::new(), 0.0);
                for (row, &id) in x[0].rows().zip(&x[1].vars) {
                    losses.push(class_of(id, row.len()).map_or(tape.var(0.0), |class| {
                        let (logs, whole) = logs_of(&x[0], row, 1.0, self.cap);
                        let mut loss = -logs[class] * (weight(class) * (1.0 - self.smoothing))
                            + whole * whole * self.z_loss;
                        if self.smoothing > 0.0 {
                            let weighed: Vec<_> =
                                (0..logs.len()).map(|class| logs[class] * weight(class)).collect();
                            loss = loss - mean(tape, &weighed) * self.smoothing;
                        }
                        kept += weight(class);
                        loss
                    }));
                }
                match self.reduction {
                    LossReduction::None => losses,
                    LossReduction::Sum => vec![total(tape, &losses)],
                    _ => vec![total(tape, &losses) * f64::recip(kept)],
                }
            },
        )
    }

    /// With a result like the loss.
    fn inputs(self, turn: usize, x: Input) -> (Vec<Input>, Input) {
        let weight = (turn % 4 == 2).then(|| x.per_feature().holding(Data::Between(0.5, 2.0)));
        let loss = if self.reduction == LossReduction::None { per_row(&x) } else { per_row(&x).shaped(&[]) };
        ([x.clone(), ids_for(&x, turn)].into_iter().chain(weight).collect(), loss)
    }

    fn call(turn: usize, x: Input, with_gradient: bool) -> Recipe {
        let own = Self::of_turn(turn);
        let (inputs, loss) = own.inputs(turn, x);
        if with_gradient { own.formula().gradients(1, inputs, loss) } else { own.formula().of(inputs, loss) }
    }
}

/// The named op's one pass gives what the loss and its gradient must be.
fn in_one_pass(trial: &Trial<'_>, turn: usize, x: Input) -> Verdict {
    let (own, device) = (Loss::of_turn(turn), trial.device);
    let (inputs, like) = own.inputs(turn, x);
    let gradient = own.formula().gradients(1, inputs.clone(), like.clone().holding(Data::Given(vec![1.0])));
    let arrays = gradient.generate();
    let upload = |array: &HostArray| Tensor::from_bytes(device, &array.bytes, array.dtype, &array.shape);
    let (mut logits, ids, weight) = (upload(&arrays[0])?, upload(&arrays[1])?, upload(&arrays[2])?);
    let op = own.in_library(CrossEntropy::new(&ids));
    let loss = if inputs.len() > 2 { op.weight(&weight) } else { op }
        .run_with_gradient_in_place(device, &mut logits)?;
    trial.judge(|| {
        own.formula().of(inputs.clone(), like).judge(
            &arrays[..inputs.len()],
            &[HostArray::of_tensor(&loss)?],
            0,
        )?;
        gradient.judge(&arrays, &[HostArray::of_tensor(&logits)?], 0)
    })
}

/// The uniforms have cases of their own, so the reference takes them from the CPU.
fn dropout(p: f64, offset: u64) -> Formula {
    let op = Dropout::new(p, 5).stream(2).offset(offset);
    Formula::new(
        format_args!("dropout({p},{offset})"),
        move |x| Expr::dropout(&x[0], op),
        move |x| {
            let uniforms =
                Random::uniform(5).stream(2).offset(offset).run(&rooflight::Device::cpu(), F32, x[0].shape());
            let uniforms = uniforms.and_then(|own| own.to_vec::<f32>()).expect("the CPU can draw them");
            let factor = |uniform: f32| if uniform >= p as f32 { (1.0 - p).recip() } else { 0.0 };
            x[0].vars.iter().zip(uniforms).map(|(&own, uniform)| own * factor(uniform)).collect()
        },
    )
}

pub fn add(cases: &mut Cases) {
    cases.group("losses", "token_logprobs");
    add_rows(cases, |turn, x| some_logprobs(turn).of([x.clone(), ids_for(&x, turn)], per_row(&x)));
    cases.group("gradient", "token_logprobs");
    add_rows(cases, |turn, x| some_logprobs(turn).gradients(1, [x.clone(), ids_for(&x, turn)], per_row(&x)));
    cases.group("losses", "masked");
    for (turn, len) in [100, 3001, 70_000].into_iter().enumerate() {
        // Whole warps and blocks have nothing but masked classes, or classes whose exponentials vanish.
        let shown = vec![(len / 3 - 1, 2.0), (len / 3, 0.5), (len / 2, -300.0), (len - 1, 1.0)];
        let x = tensor(nth(&[F32, BF16], turn), &[1, len]).holding(Data::Marked(-INF, shown));
        for entropy in [false, true] {
            let inputs = [x.clone(), given(I64, &[-1.0])];
            cases.add(
                Tier::quick_if(turn == 1 && entropy),
                logprobs(entropy, 1.5, None).of(inputs, per_row(&x)),
            );
        }
    }
    cases.group("losses", "cross_entropy");
    add_rows(cases, |turn, x| Loss::call(turn, x, false));
    cases.group("gradient", "cross_entropy");
    add_rows(cases, |turn, x| Loss::call(turn, x, true));
    cases.group("losses", "in-one-pass");
    for (turn, shape) in
        [[9, 131], [5, 50_257], [70, 1000], [0, 8], [3, 128_256], [4, 4]].into_iter().enumerate()
    {
        let x = tensor(nth(&[F32, BF16], turn), &shape);
        cases.script(Tier::quick_if(turn < 3), Loss::call(turn, x.clone(), false), move |trial| {
            in_one_pass(trial, turn, x.clone())
        });
    }

    cases.group("losses", "dropout");
    for (turn, (p, offset)) in [(0.1, 0), (0.5, 3), (0.0, 0), (1.0, 1 << 40)].into_iter().enumerate() {
        let x = tensor(nth(&[BF16, F32], turn), &[7, 1031]);
        cases.add(Tier::quick_if(turn == 0), dropout(p, offset).of([x.clone()], x.clone()));
        cases.add(Tier::quick_if(turn == 3), dropout(p, offset).gradients_like_x(1, [x]));
    }

    cases.group("hard", "losses");
    let masked = || [given(F32, &[0.0, -INF, 0.0]), given(I64, &[2.0]).shaped(&[])];
    let ignored = || [tensor(F32, &[2, 3]), given(I64, &[IGNORED; 2])];
    let one = || given(F32, &[1.0]).shaped(&[]);
    let table: [(&str, Recipe, &[f64]); _] = [
        ("masked classes", logprobs(true, 1.0, None).of(masked(), one()), &[std::f64::consts::LN_2]),
        ("masked classes", logprobs(false, 1.0, None).gradients(1, masked(), one()), &[-0.5, 0.0, 0.5]),
        ("nothing kept", PLAIN.formula().of(ignored(), one()), &[NAN]),
        ("nothing kept", PLAIN.formula().gradients(1, ignored(), one()), &[0.0; 6]),
    ];
    for (kind, call, ending) in table {
        known(cases, Tier::Quick, kind, call, ending);
    }
}
