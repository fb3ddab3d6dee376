//! ACSL comments: contracts, logic definitions, and annotations of statements and loops.

use tensorproof_c_ir::{
    Assigns, Clause, Comparison, Definition, DefinitionId, Expr, ExprKind, FunctionId, Label, Loc, Loop, Statement,
    Type, VariableId,
};

use super::typing::{integer, truth};
use super::{Meaning, Parser, unsupported};
use crate::lexer::Kind;
use crate::{Parsed, fail};

const CONTRACT_CLAUSES: [&str; 10] =
    ["requires", "ensures", "assigns", "behavior", "terminates", "decreases", "exits", "allocates", "frees", "check"];
const MOST_BEHAVIORS: usize = 200;

struct Behavior<'a> {
    name: &'a str,
    assumes: Expr,
    assigns: Option<Assigns>,
}

impl<'a> Parser<'a> {
    pub fn starts_contract(&self) -> bool {
        CONTRACT_CLAUSES.contains(&self.ahead(1).text) && self.ahead(2).text != "lemma"
    }

    pub fn skip_annotation(&mut self) {
        while !matches!(self.next().kind, Kind::AnnotationEnd | Kind::End) {}
    }

    /// Reads items up to the end of the comment.
    fn annotation(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.next();
        self.in_annotation = true;
        while self.peek().kind != Kind::AnnotationEnd {
            item(self)?;
        }
        (self.in_annotation, self.own_labels) = (false, Vec::new());
        self.next();
        Ok(())
    }

    /// A condition with its optional names and its `;`.
    fn clause(&mut self) -> Parsed<Clause> {
        while matches!(self.peek().kind, Kind::Word | Kind::String) && self.ahead(1).text == ":" {
            self.at += 2;
        }
        let start = self.peek().loc;
        let condition = self.condition()?;
        let loc = self.since(start);
        self.expect(";").map(|()| Clause::new(condition, loc))
    }

    /// Passes over a clause that is not understood, and gives its place.
    fn skip_clause(&mut self) -> Parsed<Loc> {
        let (start, mut binders) = (self.peek().loc, 0);
        while binders >= 0 {
            match self.peek().text {
                _ if matches!(self.peek().kind, Kind::AnnotationEnd | Kind::End) => break,
                "{" | "(" => {
                    self.skip_group()?;
                    continue;
                }
                "\\forall" | "\\exists" | "\\let" => binders += 1,
                ";" => binders -= 1,
                _ => {}
            }
            self.next();
        }
        Ok(self.since(start))
    }

    pub fn global_annotation(&mut self) -> Parsed<()> {
        self.annotation(Self::logic_declaration)
    }

    fn logic_declaration(&mut self) -> Parsed<()> {
        self.eat("check");
        let keyword = self.word("a logic declaration or a contract")?;
        match keyword.text {
            "predicate" | "inductive" => self.definition(Type::INT, true),
            "ghost" => self.ghost_code(keyword.loc).map(drop),
            "logic" => {
                let mut result = self.specifiers()?.base.ty;
                while self.eat("*") {
                    result = result.pointer_to();
                }
                self.definition(result, false)
            }
            "axiomatic" => {
                self.word("a name")?;
                self.expect("{")?;
                while !self.eat("}") {
                    self.nested(Self::logic_declaration)?;
                }
                Ok(())
            }
            "axiom" | "lemma" => {
                let clause = self.named_statement()?;
                if keyword.text == "axiom" { &mut self.unit.axioms } else { &mut self.unit.lemmas }.push(clause);
                Ok(())
            }
            "type" | "global" | "model" | "volatile" => {
                self.unit.unsupported.push((keyword.loc, format!("ACSL's `{}`", keyword.text)));
                self.skip_clause().map(drop)
            }
            other => fail(keyword.loc, format!("`{other}` starts neither a logic declaration nor a contract")),
        }
    }

    /// An axiom, a lemma or a case of an inductive predicate, after its keyword.
    fn named_statement(&mut self) -> Parsed<Clause> {
        self.word("a name")?;
        let labels = self.labels()?;
        self.expect(":")?;
        Ok(Clause { labels, ..self.clause()? })
    }

    /// Reads the names that a declaration gives to states, and gives how many they are.
    fn labels(&mut self) -> Parsed<usize> {
        let labels = if self.eat("{") { self.list("}", |parser| parser.word("a label"))? } else { Vec::new() };
        self.own_labels = labels.iter().map(|label| label.text).collect();
        Ok(labels.len())
    }

    /// Statements and declarations up to the end of the comment. They may change only what ghost code has declared.
    fn ghost_code(&mut self, start: Loc) -> Parsed<Vec<Statement>> {
        let (mut statements, first) = (Vec::new(), self.unit.variables.len());
        self.in_annotation = false;
        while self.peek().kind != Kind::AnnotationEnd {
            if self.scopes.len() == 1 {
                self.declaration(None)?;
            } else {
                self.item(&mut statements)?;
            }
        }
        self.in_annotation = true;
        self.ghosts.extend((first..self.unit.variables.len()).map(VariableId));
        let mut is_ghostly = true;
        for statement in &statements {
            statement.visit(&mut |inner| {
                is_ghostly &= !matches!(
                    inner,
                    Statement::Break
                        | Statement::Continue
                        | Statement::Return(_)
                        | Statement::Goto(_)
                        | Statement::Loop(_)
                )
            });
            statement.visit_exprs(&mut |expr| {
                is_ghostly &= match &expr.kind {
                    ExprKind::Assign { target, .. } => {
                        target.root_variable().is_some_and(|id| self.ghosts.contains(&id))
                    }
                    kind => !matches!(kind, ExprKind::Call(..) | ExprKind::CallThrough(..)),
                };
            });
        }
        let refusal = || {
            vec![Statement::Expr(unsupported("ghost code that may change what the program does", self.since(start)))]
        };
        Ok(if is_ghostly { statements } else { refusal() })
    }

    /// The cases become axioms. They cannot contradict each other, since each only says where the predicate holds.
    fn inductive_cases(&mut self, id: DefinitionId) -> Parsed<()> {
        while !self.eat("}") {
            self.expect("case")?;
            let case = self.named_statement()?;
            let mut conclusion = &case.condition;
            while let ExprKind::Or(_, inner)
            | ExprKind::Let(_, _, inner)
            | ExprKind::Quantified { universal: true, body: inner, .. } = &conclusion.kind
            {
                conclusion = inner;
            }
            if !matches!(conclusion.kind, ExprKind::Apply(applied, ..) if applied == id) {
                return fail(case.loc, format!("a case must end in `{}`", self.unit[id].name));
            }
            self.unit.axioms.push(case);
        }
        Ok(())
    }

    fn definition(&mut self, result: Type, is_predicate: bool) -> Parsed<()> {
        let name = self.word("a name")?;
        let labels = self.labels()?;
        let named = if self.eat("(") { self.scoped(Self::signature)?.parameters } else { Vec::new() };
        let (id, parameters) = (DefinitionId(self.unit.definitions.len()), named.iter().map(|(_, id)| *id).collect());
        let (loc, text) = (name.loc, name.text.to_owned());
        let definition = Definition {
            name: text,
            loc,
            parameters,
            result: result.clone(),
            body: None,
            is_recursive: false,
            labels,
            reads_memory: labels > 0 || self.sees("reads"),
        };
        self.unit.definitions.push(definition);
        self.definitions.entry(name.text).or_default().push(id);
        if self.sees("reads") {
            return self.skip_clause().map(drop);
        } else if self.eat("{") {
            return self.inductive_cases(id);
        }
        if self.eat("=") {
            self.body_of = Some(id);
            let body = self.scoped(|parser| {
                parser.scope().names.extend(named.iter().map(|(name, id)| (*name, Meaning::Variable(*id))));
                if !is_predicate {
                    return parser.conditional().and_then(|body| parser.convert(body, &result));
                }
                parser.condition()
            })?;
            self.body_of = None;
            self.unit[id].body = Some(body);
        }
        self.expect(";")
    }

    /// Adds the annotations that start here to the function's contract.
    pub fn contract(&mut self, function: FunctionId) -> Parsed<()> {
        let mut contract = self.unit[function].contract.take().unwrap_or_default();
        let (start, mut is_complete) = (self.peek().loc, false);
        let mut behaviors = vec![Behavior { name: "", assumes: integer(1, Type::INT, start), assigns: None }];
        while self.peek().kind == Kind::AnnotationStart {
            self.annotation(|parser| {
                parser.eat("check");
                let keyword = parser.word("a clause of a contract")?;
                let (is_default, last) = (behaviors.len() == 1, behaviors.len() - 1);
                let under = |assumes: Expr, mut clause: Clause| {
                    if !is_default {
                        let unless = truth(ExprKind::Not(assumes.into()), clause.loc);
                        clause.condition = truth(ExprKind::Or(unless.into(), clause.condition.into()), clause.loc);
                    }
                    clause
                };
                match keyword.text {
                    "requires" => contract.requires.push(under(behaviors[last].assumes.clone(), parser.clause()?)),
                    "ensures" => {
                        parser.result = Some(parser.unit[function].result.clone());
                        let before = ExprKind::At(Label::Pre, behaviors[last].assumes.clone().into());
                        contract.ensures.push(under(truth(before, keyword.loc), parser.clause()?));
                        parser.result = None;
                    }
                    "assigns" => {
                        parser.result = Some(parser.unit[function].result.clone());
                        parser.assigns(keyword.loc, &mut behaviors[last].assigns)?;
                        parser.result = None;
                    }
                    "assumes" if !is_default => {
                        parser.deeper()?;
                        parser.in_assumption = true;
                        let (so_far, next) = (behaviors[last].assumes.clone(), parser.clause()?);
                        parser.in_assumption = false;
                        behaviors[last].assumes = truth(ExprKind::And(so_far.into(), next.condition.into()), next.loc);
                    }
                    "behavior" if behaviors.len() < MOST_BEHAVIORS => {
                        let name = parser.word("the name of the behavior")?;
                        parser.expect(":")?;
                        behaviors.push(Behavior {
                            name: name.text,
                            assumes: integer(1, Type::INT, name.loc),
                            assigns: None,
                        });
                    }
                    "complete" | "disjoint" => {
                        is_complete |= keyword.text == "complete";
                        contract.consequences.push(parser.coverage(keyword.text, &behaviors[1..])?);
                    }
                    "allocates" | "frees" if parser.sees("\\nothing") => drop(parser.skip_clause()?),
                    "terminates" | "decreases" | "exits" => {
                        let loc = keyword.loc.to(parser.skip_clause()?);
                        parser.unit.unchecked.push(loc);
                    }
                    "allocates" | "frees" | "admit" => {
                        let loc = keyword.loc.to(parser.skip_clause()?);
                        parser.unit.unsupported.push((loc, format!("ACSL's `{}`", keyword.text)));
                    }
                    other => return fail(keyword.loc, format!("`{other}` is not a clause that can stand here")),
                }
                Ok(())
            })?;
        }
        if let Some(assigns) = self.frame(behaviors, is_complete)? {
            contract.assigns = Some(assigns);
        }
        self.unit[function].contract = Some(contract);
        Ok(())
    }

    /// The default behavior's `assigns`, or else those of the named ones where each has its own and one always applies.
    fn frame(&mut self, mut behaviors: Vec<Behavior>, is_complete: bool) -> Parsed<Option<Assigns>> {
        let default = behaviors.remove(0).assigns;
        let one_applies = is_complete || behaviors.iter().any(|behavior| behavior.assumes.constant() == Some(1));
        if default.is_some() || !one_applies || behaviors.iter().any(|behavior| behavior.assigns.is_none()) {
            self.unit
                .unchecked
                .extend(behaviors.iter().flat_map(|behavior| &behavior.assigns).map(|clause| clause.loc));
            return Ok(default);
        }
        let mut all: Option<Assigns> = None;
        for Behavior { assumes, assigns, .. } in behaviors {
            let Some(Assigns { regions, loc, .. }) = assigns else { continue };
            let all = all.get_or_insert(Assigns { regions: Vec::new(), variables: Vec::new(), loc });
            for region in regions {
                all.regions.push(self.only_when(&assumes, region)?);
            }
        }
        Ok(all)
    }

    fn coverage(&mut self, keyword: &str, behaviors: &[Behavior]) -> Parsed<Clause> {
        let start = self.tokens[self.at - 1].loc;
        self.expect("behaviors")?;
        let mut conditions = self.list(";", |parser| {
            let name = parser.word("the name of a behavior")?;
            let found = behaviors.iter().find(|behavior| behavior.name == name.text);
            found.map_or_else(|| fail(name.loc, "there is no such behavior"), |found| Ok(found.assumes.clone()))
        })?;
        if conditions.is_empty() {
            conditions = behaviors.iter().map(|behavior| behavior.assumes.clone()).collect();
        }
        conditions.truncate(MOST_BEHAVIORS + 1);
        let (comparison, loc) =
            (if keyword == "complete" { Comparison::AtLeast } else { Comparison::AtMost }, self.since(start));
        Ok(Clause::new(self.count_is(comparison, conditions, loc)?, loc))
    }

    fn assigns(&mut self, start: Loc, all: &mut Option<Assigns>) -> Parsed<()> {
        let assigns = all.get_or_insert(Assigns { regions: Vec::new(), variables: Vec::new(), loc: start });
        let mut more = !self.eat("\\nothing");
        while more {
            let target = self.conditional()?;
            let loc = target.loc;
            match target.kind {
                ExprKind::Result => {}
                ExprKind::Variable(id) if self.unit[id].is_register() => assigns.variables.push(id),
                _ => match self.address(target, loc).and_then(|pointers| self.region(pointers))? {
                    Ok(region) => assigns.regions.push(region),
                    Err(refusal) => {
                        let start = self.convert(refusal, &Type::INT.pointer_to())?;
                        assigns.regions.push(tensorproof_c_ir::Region { start, count: integer(1, Type::Integer, loc) });
                    }
                },
            }
            more = self.eat(",");
        }
        assigns.loc = assigns.loc.to(self.since(start));
        if self.sees("\\from") { self.skip_clause().map(|loc| self.unit.unchecked.push(loc)) } else { self.expect(";") }
    }

    pub fn statement_annotation(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        self.annotation(|parser| {
            let keyword = parser.word("`assert` or a loop's clause")?;
            if keyword.text == "ghost" {
                statements.extend(parser.ghost_code(keyword.loc)?);
                return Ok(());
            }
            statements.push(match keyword.text {
                "assert" | "check" => Statement::Assert(parser.clause()?),
                other => {
                    let loc = keyword.loc.to(parser.skip_clause()?);
                    Statement::Expr(unsupported(format!("ACSL's `{other}` before a statement"), loc))
                }
            });
            Ok(())
        })?;
        Ok(statements)
    }

    pub fn loop_annotation(&mut self, found: &mut Loop) -> Parsed<()> {
        self.annotation(|parser| {
            let start = parser.peek().loc;
            parser.expect("loop")?;
            match parser.word("`invariant`, `assigns` or `variant`")?.text {
                "invariant" => found.invariants.push(parser.clause()?),
                "assigns" => parser.assigns(start, &mut found.assigns)?,
                "variant" => {
                    let measure = parser.clause()?.condition;
                    found.variant = Some(parser.convert(measure, &Type::Integer)?);
                }
                "pragma" | "unroll" => drop(parser.skip_clause()?),
                other => {
                    let loc = start.to(parser.skip_clause()?);
                    parser.unit.unsupported.push((loc, format!("ACSL's `loop {other}`")));
                }
            }
            Ok(())
        })
    }
}
