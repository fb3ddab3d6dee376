//! Statements.

use std::rc::Rc;

use tensorproof_c_ir::{Initializer, Loop, Statement, VariableId};

use super::block::{Block, Datum, Origin};
use super::scalar::Pointer;
use super::{Machine, Ran, Slot, Stop};
use crate::site::{Check, Role, STACK_BYTES};

pub enum Flow<'a> {
    Next,
    Break,
    Continue,
    Return(Option<Datum>),
    Goto(&'a str),
}

impl Machine<'_> {
    pub fn execute<'s>(&mut self, statement: &'s Statement) -> Ran<Flow<'s>> {
        self.spend(1)?;
        match statement {
            Statement::Expr(expr) => drop(self.evaluate(expr)?),
            Statement::Declare(id, initializer) => drop(self.declare(*id, initializer.as_ref())?),
            Statement::Block(body) => return self.run_block(body, 0),
            Statement::If(test, then, otherwise) => {
                let side = if self.truth(test)? { then } else { otherwise };
                return self.execute(side);
            }
            Statement::Loop(inner) => {
                let entry = self.context.has_inner_labels.then(|| Rc::new(self.state.clone()));
                let outer = std::mem::replace(&mut self.loop_states, entry.map(|entry| [entry.clone(), entry]));
                let flow = self.iterate(inner);
                self.loop_states = outer;
                return flow;
            }
            Statement::Switch { value, cases, body } => {
                let value = self.integer(value)?;
                let case =
                    [Some(value), None].iter().find_map(|wanted| cases.iter().find(|(label, _)| label == wanted));
                match case.map(|(_, start)| self.run_block(body, *start)).transpose()? {
                    None | Some(Flow::Break) => {}
                    Some(flow) => return Ok(flow),
                }
            }
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Return(value) => {
                return Ok(Flow::Return(value.as_ref().map(|value| self.evaluate(value)).transpose()?));
            }
            Statement::Goto(label) => return Ok(Flow::Goto(label)),
            Statement::Label(_, loc) => self.pass(*loc),
            Statement::Assert(clause) => drop(self.check_clause(clause, Role::Assertion, None)?),
        }
        Ok(Flow::Next)
    }

    fn pass(&mut self, label: tensorproof_c_ir::Loc) {
        self.passed.extend(self.context.has_inner_labels.then(|| (label, Rc::new(self.state.clone()))));
    }

    fn run_block<'s>(&mut self, body: &'s [Statement], start: usize) -> Ran<Flow<'s>> {
        let mut flow = Flow::Next;
        for statement in &body[start..] {
            match (&flow, statement) {
                (Flow::Next, _) => flow = self.execute(statement)?,
                (Flow::Goto(wanted), Statement::Label(label, _)) if wanted == label => {
                    flow = self.execute(statement)?
                }
                (Flow::Goto(_), _) => {}
                _ => break,
            }
        }
        for statement in body {
            if let Statement::Declare(id, _) = statement
                && let Some(Slot::Object(start)) = self.state.variables.remove(id)
            {
                *self.block_mut(start) = Block::dead(Origin::Local);
            }
        }
        Ok(flow)
    }

    fn iterate<'s>(&mut self, inner: &'s Loop) -> Ran<Flow<'s>> {
        let (mut role, mut last) = (Role::InvariantOnEntry, None);
        loop {
            if let Some([_, current]) = &mut self.loop_states {
                *current = Rc::new(self.state.clone());
            }
            inner.invariants.iter().try_for_each(|clause| self.check_clause(clause, role, None).map(drop))?;
            if let Some(variant) = &inner.variant {
                let now = self.in_logic(|this| this.integer(variant)).ok();
                if let Some((last, now)) = last.zip(now).filter(|(last, now)| *last < 0 || now >= last) {
                    return Err(self.fault(variant.loc, Check::Variant, Some(format!("it goes from {last} to {now}"))));
                }
                last = now;
            }
            if !inner.test.as_ref().map_or(Ok(true), |test| self.truth(test))? {
                return Ok(Flow::Next);
            }
            for part in [&inner.body, &inner.step] {
                match self.execute(part)? {
                    Flow::Next | Flow::Continue => {}
                    Flow::Break => return Ok(Flow::Next),
                    other => return Ok(other),
                }
            }
            role = Role::InvariantKept;
        }
    }

    /// Gives the address of a variable that lives in memory.
    pub fn declare(&mut self, id: VariableId, initializer: Option<&Initializer>) -> Ran<Option<Pointer>> {
        let variable = &self.context.unit[id];
        if variable.is_register() {
            self.state.variables.insert(id, Slot::Value(None, None));
            if let Some(parts) = initializer {
                let value = self.evaluate(&parts.last().ok_or(Stop::Abandoned)?.1)?;
                self.state.variables.insert(id, Slot::Value(Some(value), None));
            }
            return Ok(None);
        }
        for length in self.context.unit.size_factors(&variable.ty).ok_or(Stop::Abandoned)?.1 {
            let length = self.length(length)?;
            if length < 1 {
                return Err(self.fault(variable.loc, Check::Length, Some(format!("the length is {length}"))));
            }
        }
        let bytes = self.size_of(&variable.ty)?;
        if bytes > STACK_BYTES && !self.context.options.ideal {
            return Err(self.fault(variable.loc, Check::Stack, Some(format!("it takes {bytes} bytes"))));
        }
        let start = self.allocate(Block::sized(Origin::Local, bytes));
        self.state.variables.insert(id, Slot::Object(start));
        initializer.iter().try_for_each(|parts| self.initialize(start, parts))?;
        self.block_mut(start).is_writable = !variable.is_const;
        Ok(Some(start))
    }
}
