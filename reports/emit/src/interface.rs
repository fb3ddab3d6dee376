//! The model's one public function, as its header declares it.

use tensorproof_ir::DType;

use crate::schedule::{Port, Schedule};
use crate::sizes::{Dims, is_range};
use crate::syntax::{Text, c_type, cells, elements};
use crate::{Refusal, Result};

/// The parameters of `model_run`: the dims, then the arrays.
pub struct Interface {
    pub index_type: String,
    /// Each with its least and greatest value.
    pub dims: Vec<(String, i128, i128)>,
    /// What the contract says of the dims beyond their ranges.
    pub relations: Vec<String>,
    pub arrays: Vec<Array>,
}

pub struct Array {
    pub name: String,
    pub role: Role,
    pub element: String,
    pub count: String,
    /// What the header says of it: the shape of an input or output, or the number that its count stands for.
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Weights,
    Input,
    Output,
    Arena,
}

impl Interface {
    pub fn of(schedule: &Schedule, dims: &Dims) -> Result<Self> {
        let notation = &dims.notation;
        let block = |role, name: &String, dtype: DType, length: u64| {
            let (element, count) = (c_type(dtype)?, format!("MODEL_{}", name.to_uppercase()));
            Ok(Array { name: name.clone(), role, element, count, detail: length.to_string() })
        };
        let port = |role, Port { name, dtype, shape }: &Port| {
            let named = |refusal: Refusal| Refusal::new(format!("cannot write {name} as C: {}", refusal.cause));
            let (element, count) = (c_type(*dtype).map_err(named)?, notation.count(shape).map_err(named)?);
            let shape: Vec<_> = shape.iter().map(|dim| notation.size(dim)).collect::<Result<_>>()?;
            Ok(Array { name: name.clone(), role, element, count, detail: format!("{dtype}[{}]", shape.join(", ")) })
        };
        let weights = (schedule.weights.iter()).map(|(&dtype, pool)| {
            block(Role::Weights, &pool.name, dtype, (pool.bytes.len() * 8 / dtype.bits()) as u64)
        });
        let arrays = weights
            .chain(schedule.inputs.iter().map(|input| port(Role::Input, input)))
            .chain(schedule.outputs.iter().map(|output| port(Role::Output, output)))
            .chain(
                schedule.arenas.iter().map(|(&dtype, arena)| block(Role::Arena, &arena.name, dtype, arena.elements)),
            );
        let ranges = dims.parameters.iter().map(|symbol| {
            let range = notation.facts.bounds(&symbol.clone().into());
            (symbol.to_string(), range.low().unwrap_or(0), range.high().unwrap_or(0))
        });
        let relations = notation.facts.conditions().iter().filter(|cond| !is_range(cond));
        Ok(Self {
            index_type: notation.index_type(),
            dims: ranges.collect(),
            relations: relations.map(|cond| notation.cond(cond)).collect::<Result<_>>()?,
            arrays: arrays.collect::<Result<_>>()?,
        })
    }

    pub fn header(&self) -> String {
        let mut out = Text::default();
        out.text += "/* Written by tensorproof emit. */\n#ifndef MODEL_H\n#define MODEL_H\n\n#include <stdint.h>\n\n";
        out.line("/* Numbers of elements. Weights are the little-endian contents of the .bin file of that name.");
        out.line("   An arena is scratch memory, enough for the largest sizes. */");
        let (blocks, ports): (Vec<_>, Vec<_>) =
            self.arrays.iter().partition(|array| matches!(array.role, Role::Weights | Role::Arena));
        blocks.iter().for_each(|array| out.line(format!("#define {} {}", array.count, array.detail)));
        out.blank();
        out.line("/* Runs the model. Tensors are in row-major order:");
        ports.iter().for_each(|array| out.line(format!("     {}: {}", array.name, array.detail)));
        out.line(" */");
        let mut clauses: Vec<_> =
            self.dims.iter().map(|(name, low, high)| format!("requires {low} <= {name} <= {high}")).collect();
        clauses.extend(self.relations.iter().map(|relation| format!("requires {relation}")));
        let ranges: Vec<_> = self.arrays.iter().map(|array| cells(&array.name, &array.count)).collect();
        for (array, range) in self.arrays.iter().zip(&ranges) {
            clauses.push(format!("requires \\valid{}({range})", if array.is_written() { "" } else { "_read" }));
        }
        clauses.extend((ranges.len() > 1).then(|| format!("requires \\separated({})", ranges.join(", "))));
        let written = self.arrays.iter().filter(|array| array.is_written());
        let written: Vec<_> = written.map(|array| elements(&array.name, &array.count)).collect();
        clauses.push(format!("assigns {}", if written.is_empty() { "\\nothing".into() } else { written.join(", ") }));
        out.annotation(&clauses);
        out.line(format!("{};", self.signature()));
        out.text + "\n#endif\n"
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.dims.iter().map(|dim| dim.0.as_str()).chain(self.arrays.iter().map(|array| array.name.as_str()))
    }

    pub fn signature(&self) -> String {
        let dims = self.dims.iter().map(|(name, ..)| format!("{} {name}", self.index_type));
        let pointer = |array: &Array| {
            format!("{}{} *{}", if array.is_written() { "" } else { "const " }, array.element, array.name)
        };
        format!("void model_run({})", dims.chain(self.arrays.iter().map(pointer)).collect::<Vec<_>>().join(", "))
    }
}

impl Array {
    fn is_written(&self) -> bool {
        matches!(self.role, Role::Output | Role::Arena)
    }
}
