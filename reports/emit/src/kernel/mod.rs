//! One stage as a C function with its contract and loop invariants.

mod closure;

pub use closure::Closure;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::program::LoopId;
use tensorproof_ir::stage::{Lookup, LookupMode, Tensor};
use tensorproof_loops::nest::Op;

use crate::Result;
use crate::helpers::Helpers;
use crate::logic::Meaning;
use crate::syntax::{Text, c_type, cells, elements, grouped};
use crate::value::{Values, is_local, tensor_name};

/// The function takes the closure's parameters, its operands and then its result.
pub fn write(name: &str, closure: &Closure, functional: bool, helpers: &mut Helpers, out: &mut Text) -> Result<()> {
    let (nest, notation) = (&closure.nest, &closure.notation);
    let expr = closure.expr.as_ref().filter(|_| functional);
    let meaning = expr.and_then(|expr| Meaning::of(name, expr, nest, &closure.sources, notation));
    let mut body = Body {
        values: Values { nest, notation, helpers },
        closure,
        meaning: meaning.as_ref(),
        result_cells: elements("y", &notation.count(&nest.result.shape)?),
        loops: 0,
        out: Text::default(),
    };
    let mut parameters: Vec<_> =
        closure.parameters.iter().map(|(parameter, _)| format!("{} {parameter}", notation.index_type())).collect();
    for operand in &nest.operands {
        parameters.push(format!("const {} *{}", c_type(operand.dtype)?, tensor_name(nest, operand)));
    }
    parameters.push(format!("{} *y", c_type(nest.result.dtype)?));
    body.out.open(format!("static void {name}({})", parameters.join(", ")));
    let start = body.out.text.len();
    body.block(&nest.body, 0)?;
    body.out.mark_unused(start, closure.parameters.iter().map(|(parameter, _)| parameter.to_string()));
    body.out.close();

    let mut clauses = requirements(closure)?;
    clauses.push(format!("assigns {}", body.result_cells));
    if let Some(meaning) = &meaning {
        out.annotation(&meaning.definitions);
        out.blank();
        clauses.extend(meaning.written(None).map(|claim| format!("ensures computes: {claim}")));
    }
    out.annotation(&clauses);
    out.text += &body.out.text;
    out.blank();
    Ok(())
}

fn requirements(closure: &Closure) -> Result<Vec<String>> {
    let (nest, notation) = (&closure.nest, &closure.notation);
    let mut clauses = Vec::new();
    for (size, low, high) in &closure.ranges {
        clauses.push(format!("{low} <= {} <= {high}", notation.size(size)?));
    }
    for relation in &closure.relations {
        clauses.push(notation.cond(relation)?);
    }
    for (shape, most) in &closure.counts {
        clauses.push(format!("{} <= {most}", notation.count(shape)?));
    }
    let range = |tensor: &Tensor| Ok(cells(&tensor_name(nest, tensor), &notation.count(&tensor.shape)?));
    for operand in &nest.operands {
        clauses.push(format!("\\valid_read({})", range(operand)?));
    }
    clauses.push(format!("\\valid({})", range(&nest.result)?));
    for operand in &nest.operands {
        clauses.push(format!("\\separated({}, {})", range(&nest.result)?, range(operand)?));
    }
    Ok(clauses.into_iter().map(|clause| format!("requires {clause}")).collect())
}

struct Body<'a> {
    values: Values<'a>,
    closure: &'a Closure,
    meaning: Option<&'a Meaning>,
    result_cells: String,
    loops: usize,
    out: Text,
}

impl Body<'_> {
    /// `depth` is the number of loops around the block.
    fn block(&mut self, ops: &[Op], depth: usize) -> Result<()> {
        let (nest, notation) = (self.values.nest, self.values.notation);
        for op in ops {
            match op {
                Op::Loop { variable, extent, body } => {
                    let clauses = self.loop_clauses(op, variable, extent, depth)?;
                    self.open_loop(&clauses, &variable.to_string(), &notation.size(extent)?);
                    self.block(body, depth + 1)?;
                    self.out.close();
                }
                Op::If(cond, then, otherwise) => {
                    self.out.open(format!("if ({})", notation.cond(cond)?));
                    self.block(then, depth)?;
                    if !otherwise.is_empty() {
                        self.out.otherwise();
                        self.block(otherwise, depth)?;
                    }
                    self.out.close();
                }
                Op::Bind(lookup, body) => self.bind(lookup, body, depth)?,
                Op::Local(local, value) => {
                    let value = self.values.value(value)?;
                    self.out.line(format!("{} {} = {value};", c_type(local.dtype)?, tensor_name(nest, local)));
                }
                Op::Store(tensor, at, value) => {
                    let (place, value) = (self.values.element(tensor, at)?, self.values.value(value)?);
                    self.out.line(format!("{place} = {value};"));
                }
                Op::Copy(source) => {
                    let count = notation.count(&nest.result.shape)?;
                    let clauses = [
                        format!("loop invariant 0 <= k <= {count}"),
                        format!("loop assigns k, {}", self.result_cells),
                        format!("loop variant {count} - k"),
                    ];
                    self.open_loop(&clauses, "k", &count);
                    self.out.line(format!("y[k] = {}[k];", tensor_name(nest, source)));
                    self.out.close();
                }
            }
        }
        Ok(())
    }

    fn open_loop(&mut self, clauses: &[String], variable: &str, extent: &str) {
        let index = self.values.notation.index_type();
        let extent = if extent.contains('?') { grouped(extent) } else { extent.to_owned() };
        self.out.annotation(clauses);
        self.out.open(format!("for ({index} {variable} = 0; {variable} < {extent}; {variable}++)"));
    }

    fn loop_clauses(&mut self, repeated: &Op, variable: &Symbol, extent: &Size, depth: usize) -> Result<Vec<String>> {
        let (nest, notation) = (self.values.nest, self.values.notation);
        let inferred = self.closure.invariants.get(&LoopId(self.loops)).filter(|conds| !conds.is_empty());
        self.loops += 1;
        let mut clauses = Vec::new();
        if let Some(conds) = inferred {
            clauses.push(format!("loop invariant {}", notation.cond(&Cond::all(conds.iter().cloned()))?));
        }
        let stored = stored_from_outside(repeated);
        let claim = self.meaning.and_then(|meaning| match stored.last() {
            Some(total) if is_local(nest, total) => {
                Some(format!("{} == {}", tensor_name(nest, total), meaning.totals.get(variable)?))
            }
            _ => meaning.written(Some(depth + 1)),
        });
        clauses.extend(claim.map(|claim| format!("loop invariant computes: {claim}")));
        let place = |tensor: &&Tensor| {
            if is_local(nest, tensor) { tensor_name(nest, tensor) } else { self.result_cells.clone() }
        };
        let assigned: Vec<_> = [variable.to_string()].into_iter().chain(stored.iter().map(place)).collect();
        clauses.push(format!("loop assigns {}", assigned.join(", ")));
        clauses.push(format!("loop variant {}", notation.size(&(extent - variable.clone()))?));
        Ok(clauses)
    }

    /// Inside the contract the index is proved to be in range. The test keeps memory safe outside it too.
    fn bind(&mut self, lookup: &Lookup, body: &[Op], depth: usize) -> Result<()> {
        let notation = self.values.notation;
        let (variable, extent) = (&lookup.variable, grouped(&notation.size(&lookup.extent)?));
        let (index, value) = (format!("v{variable}"), self.values.value(&lookup.index.cast(DType::I64))?);
        self.out.open("");
        self.out.line(format!("int64_t {index} = {value};"));
        match lookup.mode {
            LookupMode::Strict => {}
            LookupMode::FromEnd => self.out.line(format!("if ({index} < 0) {index} += {extent};")),
            LookupMode::Clamp => {
                self.out.line(format!("{index} = {index} < 0 ? 0 : {index} < {extent} ? {index} : {extent} - 1;"));
            }
        }
        self.out.open(format!("if ({index} >= 0 && {index} < {extent})"));
        self.out.line(format!("const {0} {variable} = ({0}){index};", notation.index_type()));
        let start = self.out.text.len();
        self.block(body, depth)?;
        self.out.mark_unused(start, [variable.to_string()]);
        self.out.close();
        self.out.close();
        Ok(())
    }
}

/// The tensors that a loop stores to but does not declare, in the order of their last stores.
fn stored_from_outside(repeated: &Op) -> Vec<&Tensor> {
    let (mut stored, mut declared) = (Vec::new(), Vec::new());
    repeated.visit(&mut |op| match op {
        Op::Local(local, _) => declared.push(local),
        Op::Store(tensor, ..) if !declared.contains(&tensor) => {
            stored.retain(|earlier| *earlier != tensor);
            stored.push(tensor);
        }
        _ => {}
    });
    stored
}
