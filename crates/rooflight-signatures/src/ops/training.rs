//! Losses and dropout.

use rooflight::{CrossEntropy, Domain, Dropout, Result, TokenLogprobs, View};

use super::common::{NO_TENSOR, OFFSET, SCALE, SEED, SOFTCAP, STREAM, X};
use crate::arguments::Arguments;
use crate::parameter::InputRole::{Indices, Table};
use crate::parameter::ParameterType::{Choice, Float, Input, Integer, Switch};
use crate::parameter::{ANY_AXIS, Parameter};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const LOGITS: Parameter = Parameter { name: "logits", ..X };
const IDS: Parameter = Parameter::required("ids", Input(Indices), "The class of each row of logits");
const IGNORE_INDEX: Parameter =
    Parameter::new("ignore_index", Integer(&ANY_AXIS), "-100", "The id of the rows that count for nothing");
const PER_ROW: ResultRule = ResultRule::of(LOGITS, ShapeRule::Rows, DTypeRule::Computed);

const ROWS: &str = "Classes lie on the last axis, and ``ids`` has the other axes. An id that is out of range is treated as \
                    in `take`. The result is float32, or float64 for float64 logits.";

pub fn all() -> Vec<Signature> {
    vec![token_logprobs(), cross_entropy(), dropout()]
}

fn token_logprobs() -> Signature {
    const ENTROPY: Parameter = Parameter::new("entropy", Switch, "False", "Give each row's entropy too");
    fn op<'a>(given: Arguments, ids: impl Into<View<'a>>) -> TokenLogprobs<'a> {
        let op = TokenLogprobs::new(ids).scale(given.get(SCALE)).ignore_index(given.get(IGNORE_INDEX));
        given.set(op, SOFTCAP, TokenLogprobs::softcap)
    }
    Signature::new("token_logprobs", Domain::Floats, &[LOGITS, IDS], |given, front| {
        let (op, logits) = (op(given, given.view(IDS)), given.view(LOGITS));
        match given.get(ENTROPY) {
            true => lend!(front, op, logits; results_of_with_entropy, run_with_entropy_into => out, entropy),
            false => lend!(front, op, logits),
        }
    })
    .options(&[SCALE, SOFTCAP, IGNORE_INDEX, ENTROPY])
    .gives(&[PER_ROW, ResultRule { name: "entropy", needs: Some(ENTROPY.name), ..PER_ROW }])
    .fusing(|given| {
        let op = op(given, NO_TENSOR);
        FusedStep::program(move |[logits, ids], []| logits.token_logprobs_with(op, ids))
    })
    .documented(
        format!(
            "The log-softmax of each row at its id, or 0 at ``ignore_index``, with no log-softmax stored.\n\n\
             ``scale`` and then ``softcap`` are as in `softmax`. With ``entropy`` it gives a tuple, with each row's \
             entropy second, to which a logit of minus infinity adds nothing. {ROWS}"
        ),
        "[[0.0, 0.0], [3.0, 9.0]], [1, -100], entropy=True",
    )
}

fn cross_entropy() -> Signature {
    const WEIGHT: Parameter =
        Parameter::new("weight", Input(Table), "None", "For a loss, one factor per class");
    const SMOOTHING: Parameter =
        Parameter::new("label_smoothing", Float, "0.0", "The share of each target that goes to all classes");
    const Z_LOSS: Parameter = Parameter::new("z_loss", Float, "0.0", "Add this times the squared logsumexp");
    const REDUCTION: Parameter = Parameter::new(
        "reduction",
        Choice(&["mean", "sum", "none"]),
        "mean",
        "What becomes of the rows' losses",
    );
    const GRADIENT: Parameter = Parameter::new("gradient", Switch, "False", "Give the loss's gradient too");
    fn op<'a>(given: Arguments, ids: impl Into<View<'a>>) -> Result<CrossEntropy<'a>> {
        let op = CrossEntropy::new(ids).ignore_index(given.get(IGNORE_INDEX)).z_loss(given.get(Z_LOSS));
        let op = op.label_smoothing(given.get(SMOOTHING)).reduction(given.get::<&str>(REDUCTION).parse()?);
        Ok(given.set(op, SOFTCAP, CrossEntropy::softcap))
    }
    let inputs = [Parameter { overwritten_by: 0b10, ..LOGITS }, IDS, WEIGHT];
    Signature::new("cross_entropy", Domain::Floats, &inputs, |given, front| {
        let op = given.set::<_, &View>(op(given, given.view(IDS))?, WEIGHT, CrossEntropy::weight);
        let logits = given.view(LOGITS);
        match given.get(GRADIENT) {
            true => lend!(front, op, logits; results_of_with_gradient, run_with_gradient_into => out, gradient),
            false => lend!(front, op, logits),
        }
    })
    .options(&[IGNORE_INDEX, SMOOTHING, Z_LOSS, SOFTCAP, REDUCTION, GRADIENT])
    .gives(&[
        ResultRule { shape: ShapeRule::Loss, ..PER_ROW },
        ResultRule { needs: Some(GRADIENT.name), ..ResultRule::like(LOGITS, "gradient") },
    ])
    .fusing(|given| {
        let (op, has_gradient) = (op(given, NO_TENSOR)?, given.get(GRADIENT));
        FusedStep::program(move |[logits, ids], [weight]| {
            let loss = logits.cross_entropy_with(op, ids, weight);
            // What has no gradient is invalid, and says so when it runs.
            let gradients = if has_gradient { loss.gradients(1.0, [logits]).ok() } else { None };
            [loss.clone(), gradients.map_or(loss, |mut all| all.remove(0))]
        })
    })
    .documented(
        format!(
            "PyTorch's cross-entropy, plus ``z_loss`` times each kept row's squared logsumexp.\n\n\
             ``weight``, ``label_smoothing`` and ``reduction`` are PyTorch's, and ``softcap`` is as in `softmax`. The \
             mean is over the rows that are not at ``ignore_index``, or over their classes' weights. With none it is \
             NaN, and its gradient is zeros.\n\n\
             With ``gradient`` it gives a tuple, with the gradient of the summed loss second, from the same pass: \
             ``out=(None, logits)`` then works in place.\n\n{ROWS}"
        ),
        "[[0.0, 0.0], [3.0, 9.0]], [1, -100], gradient=True",
    )
}

fn dropout() -> Signature {
    const P: Parameter = Parameter::required("p", Float, "The chance that dropout zeroes an element");
    fn op(given: Arguments) -> Dropout {
        Dropout::new(given.get(P), given.get(SEED)).stream(given.get(STREAM)).offset(given.get(OFFSET))
    }
    Signature::new("dropout", Domain::Floats, &[X.in_place(), P], |given, front| {
        lend!(front, op(given), given.view(X))
    })
    .options(&[SEED, STREAM, OFFSET])
    .fusing(|given| {
        let op = op(given);
        FusedStep::program(move |[x], []| [x.dropout(op)])
    })
    .documented(
        "``x / (1 - p)`` where `random.uniform` with these options is at least ``p``, and elsewhere 0.\n\n\
         No mask is stored: the gradient draws it again. Nothing advances, so give each layer its own ``stream`` and \
         each step its own ``seed`` or ``offset``.",
        "[1.0, 1.0, 1.0, 1.0], 0.5, seed=1",
    )
}
