//! The contracts that stand elsewhere: in a contract file, and for `main` in the library.

use tensorproof_c_ir::{Clause, Expr, ExprKind, FunctionId, Loc, Region, Specification, Type, VariableId};

use super::typing::truth;
use super::{Meaning, Parser};
use crate::Parsed;
use crate::lexer::Token;

impl<'a> Parser<'a> {
    /// The function of that name in the file just read. One without a body waits for the last file.
    pub fn specified(&self, name: &str, is_last: bool) -> Option<FunctionId> {
        match self.scopes[0].names.get(name).or(self.externals.get(name)) {
            Some(Meaning::Function(id)) if is_last || self.unit[*id].body.is_some() => Some(*id),
            _ => None,
        }
    }

    /// The tokens are those of an annotation that says the same.
    pub fn specify(
        &mut self,
        id: FunctionId,
        specification: &'a Specification,
        tokens: Vec<Token<'a>>,
        loc: Loc,
    ) -> Parsed<()> {
        (self.tokens, self.at) = (tokens, 0);
        self.scoped(|parser| {
            let parameters = parser.parameter_names.get(&id).cloned().unwrap_or_default();
            parser.scope().names.extend(parameters.into_iter().map(|(name, id)| (name, Meaning::Variable(id))));
            parser.contract(id)
        })?;
        self.unit.selected.push(id);
        if specification.is_apart {
            let requires = self.unit[id].contract.iter().flat_map(|contract| &contract.requires);
            let conditions: Vec<Expr> = requires.map(|clause| clause.condition.clone()).collect();
            let mut regions = Vec::new();
            self.in_annotation = true;
            conditions.iter().try_for_each(|condition| self.valid_regions(condition, &mut regions))?;
            self.in_annotation = false;
            for (position, a) in regions.iter().enumerate() {
                let others =
                    regions[..position].iter().filter(|b| !is_same(pointer_of(&a.start), pointer_of(&b.start)));
                let apart =
                    others.map(|b| Clause::new(truth(ExprKind::Separated(vec![a.clone(), b.clone()]), loc), loc));
                let clauses: Vec<Clause> = apart.collect();
                self.unit[id].contract.get_or_insert_default().requires.extend(clauses);
            }
        }
        Ok(())
    }

    /// Gives a `main` that takes arguments the precondition of `__main`.
    pub fn specify_main(&mut self) {
        let (Some(&Meaning::Function(main)), Some(&Meaning::Function(model))) =
            (self.externals.get("main"), self.externals.get("__main"))
        else {
            return;
        };
        let pairs: Vec<(VariableId, VariableId)> =
            self.unit[model].parameters.iter().copied().zip(self.unit[main].parameters.iter().copied()).collect();
        let [(_, count), (_, words)] = pairs[..] else { return };
        if self.unit[count].ty != Type::INT || self.unit[words].ty.pointee().and_then(Type::pointee).is_none() {
            return;
        }
        let bind = |body: Expr, (name, parameter): &(VariableId, VariableId)| {
            let loc = body.loc;
            let value = Expr::new(ExprKind::Variable(*parameter), self.unit[*parameter].ty.clone(), loc);
            truth(ExprKind::Let(*name, value.into(), body.into()), loc)
        };
        let bound = |clause: &Clause| Clause::new(pairs.iter().fold(clause.condition.clone(), bind), clause.loc);
        let clauses: Vec<Clause> = self.unit[model].clauses().map(bound).collect();
        self.unit[main].contract.get_or_insert_default().requires.splice(..0, clauses);
    }

    /// What the condition calls valid. A region is empty where an alternative such as `p == \null` holds.
    fn valid_regions(&mut self, condition: &Expr, regions: &mut Vec<Region>) -> Parsed<()> {
        match &condition.kind {
            ExprKind::Valid { region, .. } => regions.push(Region::clone(region)),
            ExprKind::And(a, b) => [a, b].into_iter().try_for_each(|side| self.valid_regions(side, regions))?,
            ExprKind::Or(unless, then) => {
                let (mut found, applies) = (Vec::new(), truth(ExprKind::Not(unless.clone()), unless.loc));
                self.valid_regions(then, &mut found)?;
                for region in found {
                    regions.push(self.only_when(&applies, region)?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn pointer_of(start: &Expr) -> &Expr {
    if let ExprKind::Offset(inner, _) | ExprKind::Cast(inner) = &start.kind { pointer_of(inner) } else { start }
}

/// Whether the two are written alike.
fn is_same(a: &Expr, b: &Expr) -> bool {
    let agree = match (&a.kind, &b.kind) {
        (ExprKind::Variable(a), ExprKind::Variable(b)) => a == b,
        (ExprKind::Member(_, a), ExprKind::Member(_, b)) => a == b,
        (ExprKind::Int(a), ExprKind::Int(b)) => a == b,
        (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
    };
    agree && a.children().into_iter().zip(b.children()).all(|(a, b)| is_same(a, b))
}
