//! Statements other than loops.

use tensorproof_c_ir::{Expr, Statement};

use super::Executor;
use super::state::Jump;
use crate::logic::Term;
use crate::site::Role;

impl<'a> Executor<'a> {
    pub fn execute(&mut self, statement: &'a Statement) {
        self.steps += 1;
        if self.state.is_dead() || self.must_stop() {
            return self.state.kill();
        }
        match statement {
            Statement::Expr(expr) => drop(self.evaluate(expr)),
            Statement::Declare(id, initializer) => self.declare(*id, initializer.as_ref()),
            Statement::Block(body) => self.block(body, |_, _| {}),
            Statement::If(test, then, otherwise) => {
                let test = self.truth(test);
                let others = self.split(test);
                self.execute(then);
                let taken = std::mem::replace(&mut self.state, others);
                self.execute(otherwise);
                let others = std::mem::replace(&mut self.state, taken);
                self.join(others);
            }
            Statement::Loop(inner) => self.iterate(inner),
            Statement::Switch { value, cases, body } => self.switch(value, cases, body),
            Statement::Break => self.jump(Jump::Break),
            Statement::Continue => self.jump(Jump::Continue),
            Statement::Return(value) => {
                self.state.result = value.as_ref().map(|value| self.evaluate(value));
                self.jump(Jump::Return);
            }
            Statement::Goto(label) => self.jump(Jump::Label(label)),
            Statement::Label(_, loc) => drop(self.logic.labels.passed.insert(*loc, self.state.clone())),
            Statement::Assert(clause) => self.require_clause(clause, Role::Assertion, None),
        }
    }

    /// `before` runs before each statement and after the last, with the position.
    fn block(&mut self, body: &'a [Statement], mut before: impl FnMut(&mut Self, usize)) {
        let (mark, literals) = (self.jumps.len(), self.literals.len());
        for (position, statement) in body.iter().enumerate() {
            before(self, position);
            if let Statement::Label(label, _) = statement {
                self.land(mark, Jump::Label(label));
            }
            self.execute(statement);
        }
        before(self, body.len());
        let mut ended = self.literals.split_off(literals);
        for statement in body {
            if let Statement::Declare(id, _) = statement {
                self.state.registers.remove(id);
                ended.extend(self.objects.remove(id).map(|start| start.block));
            } else if let Statement::Label(_, loc) = statement {
                self.logic.labels.passed.remove(loc);
            }
        }
        self.end_lives(mark, ended);
    }

    /// Ends the blocks on the current paths, and on those that jumped since there were `mark` waiting.
    pub fn end_lives(&mut self, mark: usize, mut blocks: Vec<Term>) {
        blocks.retain(|block| self.memory.block(*block).is_some_and(|known| !known.is_private));
        for position in mark..self.jumps.len() {
            std::mem::swap(&mut self.state, &mut self.jumps[position].1);
            blocks.iter().for_each(|block| self.end_life(*block));
            std::mem::swap(&mut self.state, &mut self.jumps[position].1);
        }
        blocks.iter().for_each(|block| self.end_life(*block));
    }

    fn switch(&mut self, value: &Expr, cases: &[(Option<i128>, usize)], body: &'a [Statement]) {
        let (value, mark) = (self.number(value), self.jumps.len());
        let unlisted = Term::all(cases.iter().filter_map(|(label, _)| Some(!value.equals((*label)?))));
        let start = self.state.clone();
        let when = |condition: Term| {
            let mut state = start.clone();
            state.restrict(condition);
            state
        };
        self.state.kill();
        self.block(body, |this, position| {
            for (label, _) in cases.iter().filter(|(_, start)| *start == position) {
                this.join(when(label.map_or(unlisted, |label| value.equals(label))));
            }
        });
        if cases.iter().all(|(label, _)| label.is_some()) {
            self.join(when(unlisted));
        }
        self.land(mark, Jump::Break);
    }
}
