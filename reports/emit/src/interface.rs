//! The model's one public function, as its header declares it.

use tensorproof_domains::size::Symbol;
use tensorproof_ir::DType;

use crate::footprint::Footprint;
use crate::schedule::{Port, Schedule};
use crate::sizes::{Dims, is_range};
use crate::syntax::{HEAD, Text, c_type, cells, elements, mentions};
use crate::{Job, Result};

/// The parameters of `model_run` are the dims, then the arrays that are not static.
#[derive(Clone)]
pub struct Interface {
    pub index_type: String,
    /// Each with its least and greatest value.
    pub dims: Vec<(String, i128, i128)>,
    /// What the contract says of the dims beyond their ranges.
    pub relations: Vec<String>,
    pub arrays: Vec<Array>,
    /// Whether it gives a status.
    pub can_fail: bool,
    /// The ranges of the dims that it hands back.
    promises: Vec<String>,
}

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub role: Role,
    pub is_static: bool,
    pub element: String,
    /// The elements that must be valid.
    pub count: String,
    /// The elements that hold values after a run.
    pub filled: String,
    /// The most elements, and the bytes of each.
    most: u64,
    width: u64,
    /// What the header says of an input or output.
    description: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Weights,
    Input,
    Output,
    /// The dims of the output before it.
    Shape,
    Arena,
}

impl Interface {
    pub fn of(job: &Job, schedule: &Schedule) -> Result<Self> {
        let notation = &schedule.entry.notation;
        let relations = notation.facts.conditions().iter().filter(|cond| !is_range(cond));
        let mut interface = Self {
            index_type: notation.index_type(),
            dims: schedule.entry.parameters.iter().map(|symbol| ranged(symbol, &schedule.entry)).collect(),
            relations: relations.map(|cond| notation.cond(cond)).collect::<Result<_>>()?,
            arrays: Vec::new(),
            can_fail: schedule.can_fail(),
            promises: Vec::new(),
        };
        let block = |role, name: &str, dtype, most| {
            Array::new(role, name, dtype, most).map(|array| Array { is_static: job.is_static, ..array })
        };
        for (&dtype, pool) in &schedule.weights {
            interface.arrays.push(block(Role::Weights, &pool.name, dtype, pool.elements(dtype))?);
        }
        for (role, ports) in [(Role::Input, &schedule.inputs), (Role::Output, &schedule.outputs)] {
            for port in ports {
                interface.add_port(role, port, schedule).map_err(|refusal| refusal.about(&port.name))?;
            }
        }
        for (&dtype, arena) in &schedule.arenas {
            interface.arrays.push(block(Role::Arena, &arena.name, dtype, arena.elements)?);
        }
        Ok(interface)
    }

    fn add_port(&mut self, role: Role, port: &Port, schedule: &Schedule) -> Result<()> {
        let Port { name, dtype, shape, most, shape_name } = port;
        let array = Array::new(role, name, *dtype, *most)?;
        let Some(shape_name) = shape_name else {
            let notation = &schedule.entry.notation;
            let dims: Vec<_> = shape.iter().map(|dim| notation.size(dim)).collect::<Result<_>>()?;
            let (count, description) = (notation.count(shape)?, Some(format!("{dtype}[{}]", dims.join(", "))));
            self.arrays.push(Array { filled: count.clone(), count, description, ..array });
            return Ok(());
        };
        let notation = &schedule.exit.notation;
        notation.count(shape)?;
        let dims: Vec<_> = (0..shape.len()).map(|axis| format!("{shape_name}[{axis}]")).collect();
        for (name, range) in dims.iter().zip(shape.iter().map(|dim| notation.facts.bounds(dim))) {
            self.promises.extend(range.low().zip(range.high()).map(|(low, high)| format!("{low} <= {name} <= {high}")));
        }
        let description = Some(format!("{dtype}[{}], in room for {} elements", dims.join(", "), array.count));
        self.arrays.push(Array { filled: dims.join(" * "), description, ..array });
        self.arrays.push(Array::new(Role::Shape, shape_name, notation.index_dtype(), shape.len() as u64)?);
        Ok(())
    }

    pub fn header(&self, footprint: &Footprint) -> String {
        let mut out = Text::default();
        out.text += &format!("{HEAD}#ifndef MODEL_H\n#define MODEL_H\n\n#include <stdint.h>\n\n");
        let largest = self.arrays.iter().map(|array| array.most * array.width).max().unwrap_or(0);
        out.line(format!("#if PTRDIFF_MAX < {largest}"));
        out.line(format!("#error \"the model has an array of {largest} bytes, which is too large for this target\""));
        out.text += "#endif\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
        let Footprint { weights, arenas, .. } = footprint;
        out.line(
            "/* Numbers of elements, at the largest sizes. A bool is a byte, and a 16-bit float is held as its bits.",
        );
        out.line(format!(
            "   The weights take {weights} bytes. The arenas, which are scratch memory, take {arenas}. */"
        ));
        self.arrays.iter().for_each(|array| out.line(format!("#define {} {}", array.capacity(), array.most)));
        out.blank();
        for array in self.arrays.iter().filter(|array| array.is_static) {
            out.line(format!("extern {};\n", array.declaration()));
        }
        out.line("/* Runs the model. Tensors are in row-major order:");
        for array in &self.arrays {
            array.description.iter().for_each(|text| out.line(format!("     {}: {text}", array.name)));
        }
        if self.can_fail {
            out.line(
                "   It gives 0, or 1 if a size that depends on data is out of bounds. The outputs then mean nothing.",
            );
        }
        out.line(" */");
        out.annotation(&self.contract());
        out.line(format!("{};", self.signature("model_run")));
        out.text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
    }

    /// Adds a size that the caller has measured and tested.
    pub fn add_size(&mut self, name: &Symbol, dims: &Dims, tests: &[String]) {
        self.dims.push(ranged(name, dims));
        self.relations.extend_from_slice(tests);
    }

    /// That of a function which does some of the work, on the arrays that these pointers are into.
    pub fn part(&self, pointers: &str) -> Self {
        let arrays = self.arrays.iter().filter(|array| mentions(pointers, &array.name)).cloned().collect();
        Self { arrays, can_fail: false, promises: Vec::new(), ..self.clone() }
    }

    pub fn contract(&self) -> Vec<String> {
        let mut clauses: Vec<_> =
            self.dims.iter().map(|(name, low, high)| format!("requires {low} <= {name} <= {high}")).collect();
        clauses.extend(self.relations.iter().map(|relation| format!("requires {relation}")));
        let ranges: Vec<_> = self.arrays.iter().map(|array| cells(&array.name, &array.count)).collect();
        for (array, range) in self.arrays.iter().zip(&ranges).filter(|(array, _)| !array.is_static) {
            clauses.push(format!("requires \\valid{}({range})", if array.is_written() { "" } else { "_read" }));
        }
        clauses.extend((ranges.len() > 1).then(|| format!("requires \\separated({})", ranges.join(", "))));
        let written = self.arrays.iter().filter(|array| array.is_written());
        let written: Vec<_> = written.map(|array| elements(&array.name, &array.count)).collect();
        clauses.push(format!("assigns {}", if written.is_empty() { "\\nothing".into() } else { written.join(", ") }));
        clauses.extend(self.promises.iter().map(|promise| format!("ensures \\result == 0 ==> {promise}")));
        clauses
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Array> {
        self.arrays.iter().filter(|array| !array.is_static)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.dims.iter().map(|dim| dim.0.as_str()).chain(self.parameters().map(|array| array.name.as_str()))
    }

    pub fn signature(&self, name: &str) -> String {
        let dims = self.dims.iter().map(|(name, ..)| format!("{} {name}", self.index_type));
        let arrays = self.parameters().map(|array| format!("{} *{}", array.qualified(), array.name));
        let parameters = Some(dims.chain(arrays).collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
        format!("{} {name}({})", if self.can_fail { "int" } else { "void" }, parameters.as_deref().unwrap_or("void"))
    }
}

fn ranged(symbol: &Symbol, dims: &Dims) -> (String, i128, i128) {
    let range = dims.notation.facts.bounds(&symbol.clone().into());
    (symbol.to_string(), range.low().unwrap_or(0), range.high().unwrap_or(0))
}

impl Array {
    fn new(role: Role, name: &str, dtype: DType, most: u64) -> Result<Self> {
        let (name, element, width) = (name.to_owned(), c_type(dtype)?, dtype.bits() as u64 / 8);
        let (count, filled, description) = Default::default();
        let array = Self { name, role, is_static: false, element, count, filled, most, width, description };
        Ok(Self { count: array.capacity(), filled: array.capacity(), ..array })
    }

    /// The macro for its most elements.
    fn capacity(&self) -> String {
        format!("MODEL_{}", self.name.trim_start_matches("model_").to_uppercase())
    }

    /// Its name and length in a declaration. C has no empty arrays.
    pub fn declarator(&self) -> String {
        format!("{}[{}]", self.name, if self.most == 0 { "1".into() } else { self.capacity() })
    }

    pub fn declaration(&self) -> String {
        format!("{} {}", self.qualified(), self.declarator())
    }

    fn qualified(&self) -> String {
        format!("{}{}", if self.is_written() { "" } else { "const " }, self.element)
    }

    fn is_written(&self) -> bool {
        !matches!(self.role, Role::Weights | Role::Input)
    }
}
