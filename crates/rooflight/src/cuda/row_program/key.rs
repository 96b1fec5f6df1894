//! All that tells one row program's kernel from another's.

use arrayvec::ArrayVec;

use super::shortcuts::Pick;
use crate::DType;
use crate::cuda::access::Access;
use crate::cuda::program::InputKey;
use crate::plan::{MAX_INPUTS, MAX_OUTPUTS, NodeId, Nodes, Origin, Output, Per, RowsPlan, Stages, X};

/// When a kernel loads an input that has a value for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loading {
    /// Before all else, so that memory is waited for once.
    Early,
    /// As `Early`, from L2, which was asked for it a row before.
    Announced,
    /// As `Early`, from shared memory, to which it was copied a row before.
    Ordered,
    /// A vector at a time, in the first stage that uses it.
    Late,
    /// As `Late`, from L2, which is asked for it early.
    Prefetched,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OutputKey {
    pub node: NodeId,
    pub per: Per,
    pub dtype: DType,
    pub access: Access,
}

/// It prints as what `row_program.cu` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StagedProgram {
    pub nodes: Nodes,
    pub stages: Stages,
    pub inputs: ArrayVec<(InputKey, Loading), MAX_INPUTS>,
    pub outputs: ArrayVec<OutputKey, MAX_OUTPUTS>,
    pub picks: Vec<Pick>,
    pub words: usize,
    /// The one stage that it runs, of a row that is not held.
    pub only: Option<u16>,
}

impl StagedProgram {
    /// `access` tells how the operand of some number would lie if it started at some origin.
    pub fn new(
        plan: &RowsPlan,
        stages: Stages,
        picks: Vec<Pick>,
        loadings: ArrayVec<Loading, MAX_INPUTS>,
        access: impl Fn(Origin, usize) -> Access,
    ) -> Self {
        let program = plan.program;
        let input =
            |(input, loading)| (InputKey::new(program, input, |origin| access(origin, X + input)), loading);
        let output = |(number, &Output { origin, node, per })| {
            let access =
                if per == Per::Element { access(origin, plan.operand_of(number)) } else { Access::Aligned };
            OutputKey { node, per, dtype: origin.dtype, access }
        };
        Self {
            nodes: Nodes::from_slice(&program.nodes),
            stages,
            inputs: loadings.into_iter().enumerate().map(input).collect(),
            outputs: plan.outputs.iter().enumerate().map(output).collect(),
            picks,
            words: program.word_count(),
            only: None,
        }
    }
}
