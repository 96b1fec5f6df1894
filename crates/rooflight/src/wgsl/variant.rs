//! The variants of a kernel: what tells one from another, its source, and the cache that compiles each once.

use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};

use arrayvec::ArrayVec;

use super::binding::{End, StorageBinding};
use super::folds::FoldShader;
use super::listing::{Listing, Printer};
use super::operand::ShaderOperand;
use super::prelude::{Constant, Name, Prelude};
use super::space::SLOTS;
use super::staging::Staging;
use super::{compile, dump};
use crate::error::{Error, Result, error};
use crate::lock::locked;
use crate::plan::Results;

pub const MAX_SETTINGS: usize = 10;

/// What is printed of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Printout {
    /// Each has this name, takes an array of the inputs, and gives these nodes.
    Functions(Vec<(&'static str, Results)>),
    /// Its last node, for `program.wgsl`.
    Vectors,
    Stages(Staging),
}

/// All that tells one variant of a kernel from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// Its own shader first.
    pub shaders: ArrayVec<&'static str, 5>,
    pub constants: ArrayVec<(Name, Constant), 40>,
    /// With their types.
    pub settings: ArrayVec<(Name, Name), MAX_SETTINGS>,
    pub operands: ArrayVec<ShaderOperand, SLOTS>,
    /// They are numbered from 1.
    pub bindings: ArrayVec<StorageBinding, SLOTS>,
    /// The one that it knows as `fold`.
    pub fold: Option<FoldShader>,
    pub program: Option<(Listing, Printout)>,
}

impl Key {
    /// Its WGSL, whole.
    pub fn source(&self) -> String {
        let mut prelude = Prelude::new();
        self.constants.iter().for_each(|&(name, value)| prelude.declare(name.0, value));
        let fields: String =
            self.settings.iter().map(|(name, own)| format!("{}: {}, ", name.0, own.0)).collect();
        // A struct needs a field, and in a uniform buffer an alignment of 16.
        let fields = if fields.is_empty() { "unused: u32" } else { &fields };
        prelude.line(format_args!("struct Settings {{ @align(16) {fields}}}"));
        let mut tail = 1 + self.bindings.len();
        for (slot, operand) in self.operands.iter().enumerate() {
            // An operand with no memory has a binding that only dead code uses.
            let (binding, number, owner) = match operand.binding.map(usize::from) {
                Some(own) => {
                    let owner = self.operands.iter().find(|other| other.binding == operand.binding);
                    (self.bindings[own], 1 + own, owner.unwrap_or(operand).name.0)
                }
                None => (StorageBinding::of(operand), 1 + 2 * SLOTS + slot, operand.name.0),
            };
            if owner == operand.name.0 {
                binding.declare(owner, [number, tail], &mut prelude.text);
                tail += usize::from(binding.end == End::InWord);
            }
            binding.declare_accesses(owner, operand, &mut prelude.text);
            operand.declare(slot, binding.cell_words, binding.end != End::Clear, &mut prelude);
        }
        if let Some(fold) = self.fold {
            fold.declare("fold", &mut prelude);
        }
        if let Some((listing, form)) = &self.program {
            let mut printer = Printer::new(listing, &mut prelude);
            match form {
                Printout::Functions(all) => {
                    all.iter().for_each(|(name, results)| printer.print_function(name, results))
                }
                Printout::Vectors => printer.print_vectors(),
                Printout::Stages(staging) => staging.print(printer, &self.operands),
            }
        }
        for shader in ["launch"].iter().chain(&self.shaders) {
            prelude.line(format_args!("#include \"{shader}.wgsl\""));
        }
        compile::source(&prelude)
    }

    /// With the parameters' and the tails.
    pub fn binding_count(&self) -> usize {
        1 + self.bindings.iter().map(|binding| 1 + usize::from(binding.end == End::InWord)).sum::<usize>()
    }

    #[cfg(all(feature = "wgpu", feature = "testing"))]
    pub fn module(&self) -> Result<naga::Module> {
        compile::module(&self.source())
    }

    /// The error for a variant that a driver does not take, with the driver's own words.
    pub fn refused(&self, words: impl Display) -> Error {
        error!(
            Backend,
            "the driver refuses a variant of the shader {}; set {}=DIR to save it for a report: {words}",
            self.shaders[0],
            dump::VARIABLE
        )
    }
}

/// Threads that want one variant wait for one compile, while other variants compile beside it.
type Variant<P> = OnceLock<Result<Arc<P>>>;

/// A driver's compiled variants.
pub struct Variants<P>(Mutex<foldhash::HashMap<Key, Arc<Variant<P>>>>);

impl<P> Default for Variants<P> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<P> Variants<P> {
    pub fn get(&self, key: &Key, build: impl FnOnce(naga::Module) -> Result<P>) -> Result<Arc<P>> {
        let mut variants = locked(&self.0);
        let variant = match variants.get(key) {
            Some(variant) => variant.clone(),
            None => variants.entry(key.clone()).or_default().clone(),
        };
        drop(variants);
        let compiled = variant.get_or_init(|| {
            #[cfg(feature = "testing")]
            crate::probes::count_compile();
            let source = key.source();
            let module = compile::module(&source)?;
            dump::if_asked(key.shaders[0], &source, &module, key.binding_count())?;
            build(module).map(Arc::new)
        });
        // The cause, such as a lack of memory, may pass.
        compiled.clone().inspect_err(|_| drop(locked(&self.0).remove(key)))
    }

    #[cfg(all(feature = "wgpu", feature = "testing"))]
    pub fn keys(&self) -> Vec<Key> {
        locked(&self.0).keys().cloned().collect()
    }
}
