//! The model's source: the kernels, and the function that calls them in order.

use std::mem;

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{CastMode, Plan, Step, TensorId};
use tensorproof_loops::stages::{Measure, Search};

use crate::conversion::converted;
use crate::helpers::Helpers;
use crate::interface::{Interface, Role};
use crate::kernel::{self, Closure};
use crate::schedule::{Call, Schedule, Work};
use crate::search::Searches;
use crate::sizes::Dims;
use crate::syntax::{HEAD, Text, grouped, in_comment};
use crate::{Job, Result};

/// Provers slow down faster than a function grows, so a model of more calls is run in parts.
const MOST_CALLS: usize = 24;

pub fn source(job: &Job, plan: &Plan, schedule: &Schedule, interface: &Interface) -> Result<String> {
    let (kernels, sizes, helpers, functions, body) = Default::default();
    let mut calls = Calls { job, plan, dims: &schedule.entry, schedule, kernels, sizes, helpers, functions, body };
    for arena in interface.arrays.iter().filter(|array| array.is_static && array.role == Role::Arena) {
        calls.functions.line(format!("{};\n", arena.declaration()));
    }
    calls.body.open(interface.signature("model_run"));
    let start = calls.body.text.len();
    match schedule.calls.len() {
        ..=MOST_CALLS => schedule.calls.iter().try_for_each(|call| calls.add(call))?,
        count => calls.add_in_parts(interface.clone(), count.isqrt().max(MOST_CALLS / 2))?,
    }
    calls.finish()?;
    calls.body.mark_unused(start, interface.names().map(str::to_owned));
    calls.body.close();
    let includes = "#include \"model.h\"\n\n#include <float.h>\n#include <math.h>\n\n";
    Ok([HEAD, includes, &calls.helpers.text.text, &calls.functions.text, &calls.body.text].concat())
}

struct Calls<'a> {
    job: &'a Job<'a>,
    plan: &'a Plan,
    /// The sizes that are known so far.
    dims: &'a Dims,
    schedule: &'a Schedule,
    kernels: Vec<(String, Closure)>,
    /// The sizes that have a constant, by its number.
    sizes: Vec<Size>,
    helpers: Helpers,
    functions: Text,
    body: Text,
}

impl<'a> Calls<'a> {
    fn add(&mut self, call: &'a Call) -> Result<()> {
        self.dims = &call.dims;
        let (tensor, written) = match &call.work {
            Work::Stage(step) => (step.tensor.id, self.stage(step)),
            Work::Search(result, search) => (*result, self.search(*result, *search)),
            Work::Measure(name, measure, tests) => (measure.of, self.measure(name, *measure, tests)),
        };
        written.map_err(|refusal| refusal.at(self.plan, tensor))
    }

    /// Sizes are measured between the parts, which take them as parameters.
    fn add_in_parts(&mut self, mut known: Interface, length: usize) -> Result<()> {
        let runs = self.schedule.calls.chunk_by(|a, b| !a.can_fail() && !b.can_fail());
        for (number, calls) in runs.flat_map(|run| run.chunks(length)).enumerate() {
            if let [call @ Call { work: Work::Measure(name, _, tests), dims }] = calls {
                self.add(call)?;
                known.add_size(name, dims, tests);
            } else {
                self.add_part(&format!("model_part_{}", number + 1), &known, calls)?;
            }
        }
        Ok(())
    }

    fn add_part(&mut self, name: &str, known: &Interface, calls: &'a [Call]) -> Result<()> {
        let tensors = calls.iter().flat_map(|call| call.work.tensors(self.plan));
        let pointers = tensors.filter_map(|tensor| self.schedule.pointers.get(&tensor.id).map(String::as_str));
        let interface = known.part(&pointers.collect::<Vec<_>>().join(", "));
        let (body, sizes) = (mem::take(&mut self.body), mem::take(&mut self.sizes));
        self.body.annotation(&interface.contract());
        self.body.open(format!("static {}", interface.signature(name)));
        let start = self.body.text.len();
        calls.iter().try_for_each(|call| self.add(call))?;
        self.body.mark_unused(start, interface.names().map(str::to_owned));
        self.body.close();
        self.functions.text += &mem::replace(&mut self.body, body).text;
        self.functions.blank();
        self.sizes = sizes;
        self.body.line(format!("{name}({});", interface.names().collect::<Vec<_>>().join(", ")));
        Ok(())
    }

    fn stage(&mut self, step: &Step) -> Result<()> {
        let closure = Closure::of(self.job, self.dims, step)?;
        self.label(step);
        let mut arguments: Vec<_> =
            closure.parameters.iter().map(|(_, value)| self.size(value)).collect::<Result<_>>()?;
        arguments.extend(closure.sources.iter().chain([&step.tensor.id]).map(|id| self.schedule.pointers[id].clone()));
        let known = self.kernels.iter().position(|(_, kernel)| kernel.is_like(&closure)).unwrap_or(self.kernels.len());
        if known == self.kernels.len() {
            let operator = step.node.map_or("copy", |node| &self.plan.nodes[node].op_type);
            let letters = operator.chars().filter(char::is_ascii_alphabetic).take(32);
            let name = format!("{}_{}", letters.collect::<String>().to_lowercase(), known + 1);
            kernel::write(&name, &closure, self.job.functional, &mut self.helpers, &mut self.functions)?;
            self.kernels.push((name, closure));
        }
        self.body.line(format!("{}({});", self.kernels[known].0, arguments.join(", ")));
        Ok(())
    }

    fn search(&mut self, result: TensorId, search: Search) -> Result<()> {
        let (step, of) = (&self.plan[result], search.of());
        let [mut shape, found] = [of, result].map(|id| self.dims.shape(&self.plan[id].tensor.shape));
        let [x, y] = [of, result].map(|id| &self.schedule.pointers[&id]);
        for extents in [&shape, &found] {
            self.dims.notation.count(extents)?;
        }
        self.label(step);
        match search {
            Search::NonZero { .. } => {
                let function = self.searches(of).non_zero()?;
                shape.resize(shape.len().max(1), Size::ONE);
                for axis in 0..shape.len() {
                    let row = if axis == 0 { y.clone() } else { format!("{y} + {}", self.size(&(&found[1] * axis))?) };
                    let sizes = self.around(&shape, axis, &found[1])?;
                    self.body.line(format!("{function}({sizes}, {x}, {row});"));
                }
            }
            Search::Best { axis, largest, .. } => {
                let (function, sizes) = (self.searches(of).best(largest)?, self.around(&shape, axis, &found[axis])?);
                self.body.line(format!("{function}({sizes}, {x}, {y});"));
            }
        }
        Ok(())
    }

    /// A shape as three axes, of which the given one is the middle, and then a count.
    fn around(&mut self, shape: &[Size], axis: usize, count: &Size) -> Result<String> {
        let (outer, inner) = (Size::product(&shape[..axis]), Size::product(&shape[axis + 1..]));
        let sizes = [&outer, &shape[axis], &inner, count].into_iter().map(|size| self.size(size));
        Ok(sizes.collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn measure(&mut self, name: &Symbol, Measure { of, element }: Measure, tests: &[String]) -> Result<()> {
        let (dims, tensor, x) = (self.dims, &self.plan[of].tensor, &self.schedule.pointers[&of]);
        let notation = &dims.notation;
        self.body.line("/* a size that depends on data */");
        let value = match element {
            Some(position) => {
                let element = format!("{}[{position}]", grouped(x));
                converted(&mut self.helpers, &element, tensor.dtype, notation.index_dtype(), CastMode::Saturate)?
            }
            None => {
                let count = self.size(&Size::product(&dims.shape(&tensor.shape)))?;
                format!("{}({count}, {x})", self.searches(of).count_non_zero()?)
            }
        };
        self.body.line(format!("const {} {name} = {value};", notation.index_type()));
        tests.iter().for_each(|test| self.body.line(format!("if (!({test})) return 1;")));
        Ok(())
    }

    /// Hands back the shapes that depend on data.
    fn finish(&mut self) -> Result<()> {
        self.dims = &self.schedule.exit;
        for port in &self.schedule.outputs {
            for (name, (axis, dim)) in port.shape_name.iter().cycle().zip(port.shape.iter().enumerate()) {
                let dim = self.size(dim)?;
                self.body.line(format!("{name}[{axis}] = {dim};"));
            }
        }
        if self.schedule.can_fail() {
            self.body.line("return 0;");
        }
        Ok(())
    }

    fn searches(&mut self, of: TensorId) -> Searches<'_> {
        Searches { helpers: &mut self.helpers, notation: &self.dims.notation, dtype: self.plan[of].tensor.dtype }
    }

    fn label(&mut self, step: &Step) {
        let label = step.node.map_or("an output".into(), |node| in_comment(&self.plan.nodes[node].label));
        self.body.line(format!("/* {label} */"));
    }

    /// A number, a dim, or a constant that is declared at its first use.
    fn size(&mut self, value: &Size) -> Result<String> {
        let notation = &self.dims.notation;
        if value.as_symbol().is_some() || value.as_constant().is_some() {
            return notation.size(value);
        }
        let number = self.sizes.iter().position(|known| known == value).unwrap_or(self.sizes.len());
        if number == self.sizes.len() {
            self.body.line(format!("const {} s{number} = {};", notation.index_type(), notation.size(value)?));
            // Provers bound a product of sizes far sooner when each one's range is at hand.
            let range = notation.facts.bounds(value);
            if let Some((low, high)) = range.low().zip(range.high()) {
                self.body.annotation(&[format!("assert {low} <= s{number} <= {high}")]);
            }
            self.sizes.push(value.clone());
        }
        Ok(format!("s{number}"))
    }
}
