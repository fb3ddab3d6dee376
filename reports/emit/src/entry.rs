//! The model's source: the kernels, and the function that calls them in order.

use tensorproof_domains::size::Size;
use tensorproof_ir::stage::Step;

use crate::helpers::Helpers;
use crate::interface::Interface;
use crate::kernel::{self, Closure};
use crate::schedule::Schedule;
use crate::sizes::Dims;
use crate::syntax::{Text, in_comment};
use crate::{Job, Result};

pub fn source(job: &Job, schedule: &Schedule, dims: &Dims, interface: &Interface) -> Result<String> {
    let mut calls = Calls {
        job,
        dims,
        schedule,
        kernels: Vec::new(),
        sizes: Vec::new(),
        helpers: Helpers::default(),
        functions: Text::default(),
        body: Text::default(),
    };
    calls.body.open(interface.signature());
    let start = calls.body.text.len();
    for step in &schedule.calls {
        calls
            .add(step)
            .map_err(|refusal| if step.node.is_some() { refusal.at(job.plan, step.tensor.id) } else { refusal })?;
    }
    calls.body.mark_unused(start, interface.names().map(str::to_owned));
    calls.body.close();
    let head = "/* Written by tensorproof emit. */\n#include \"model.h\"\n\n#include <float.h>\n#include <math.h>\n\n";
    Ok([head, &calls.helpers.text.text, &calls.functions.text, &calls.body.text].concat())
}

struct Calls<'a> {
    job: &'a Job<'a>,
    dims: &'a Dims,
    schedule: &'a Schedule,
    kernels: Vec<(String, Closure)>,
    /// The sizes that have a constant, by its number.
    sizes: Vec<Size>,
    helpers: Helpers,
    functions: Text,
    body: Text,
}

impl Calls<'_> {
    fn add(&mut self, step: &Step) -> Result<()> {
        let (closure, node) =
            (Closure::of(self.job, self.dims, step)?, step.node.map(|node| &self.job.plan.nodes[node]));
        self.body.line(format!("/* {} */", node.map_or("an output".into(), |node| in_comment(&node.label))));
        let mut arguments: Vec<_> =
            closure.parameters.iter().map(|(_, value)| self.size(value)).collect::<Result<_>>()?;
        arguments.extend(closure.sources.iter().chain([&step.tensor.id]).map(|id| self.schedule.pointers[id].clone()));
        let known = self.kernels.iter().position(|(_, kernel)| kernel.is_like(&closure)).unwrap_or(self.kernels.len());
        if known == self.kernels.len() {
            let letters = node.map_or("copy", |node| &node.op_type).chars().filter(char::is_ascii_alphabetic).take(32);
            let name = format!("{}_{}", letters.collect::<String>().to_lowercase(), known + 1);
            kernel::write(&name, &closure, self.job.functional, &mut self.helpers, &mut self.functions)?;
            self.kernels.push((name, closure));
        }
        self.body.line(format!("{}({});", self.kernels[known].0, arguments.join(", ")));
        Ok(())
    }

    /// A dim, or a constant that is declared at its first use.
    fn size(&mut self, value: &Size) -> Result<String> {
        if let Some(dim) = value.as_symbol() {
            return Ok(dim.to_string());
        }
        let number = self.sizes.iter().position(|known| known == value).unwrap_or(self.sizes.len());
        if number == self.sizes.len() {
            let notation = &self.dims.notation;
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
