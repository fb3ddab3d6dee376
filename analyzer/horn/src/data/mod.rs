//! Clauses over data types as clauses over scalars. Records, enumerations and counters lose nothing on the way.
//! Lists and trees are abstracted to folds, as cells abstract arrays.

pub(crate) mod fold;
mod image;

use std::time::Duration;

use fold::{FOLDS, Fold};
use image::{Image, Layout, is_exact};
use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{
    Application, Clause, Constructor, Datatype, HornSystem, Kind, Op, Predicate, Sort, Term, Variable,
};
use tensorproof_solver::{Answer, Solver};

use crate::rules::all_equal;
use crate::{Step, Trace};

const EFFORT: Duration = Duration::from_secs(1);
/// A longer trace is not carried back.
const MAX_STEPS: usize = 2000;
/// Records within records can have exponentially many scalars.
const MAX_SCALARS: usize = 200;

/// Has the predicates and clauses of the original, in order, and derives the image of whatever that derives.
pub(crate) struct Abstraction<'a> {
    original: &'a HornSystem,
    layout: Layout<'static>,
    pub system: HornSystem,
}

impl<'a> Abstraction<'a> {
    /// The abstractions worth trying, coarsest first. There is none if data lie in an array or under a quantifier.
    pub fn all(original: &'a HornSystem) -> Vec<Self> {
        let datatypes = original.datatypes();
        let is_finer = |&count: &usize| {
            let applies =
                |fold: &Fold| datatypes.iter().any(|datatype| datatype.is_recursive() && fold.applies_to(datatype));
            count == 2 || FOLDS[2..].iter().any(applies)
        };
        if datatypes.is_empty() || !datatypes.iter().all(|datatype| has_image(&Sort::Data(datatype.clone()))) {
            return Vec::new();
        }
        [2, FOLDS.len()]
            .into_iter()
            .filter(is_finer)
            .filter_map(|count| Self::new(original, Layout(&FOLDS[..count])))
            .collect()
    }

    fn new(original: &'a HornSystem, layout: Layout<'static>) -> Option<Self> {
        let predicate = |declared: &Predicate| Predicate {
            name: declared.name.clone(),
            parameters: declared.parameters.iter().flat_map(|sort| layout.sorts(sort)).collect(),
        };
        let clause = |clause| {
            Translation { layout, variables: Vec::new(), conditions: Vec::new(), images: FxHashMap::default() }
                .clause(clause)
        };
        let clauses = original.clauses.iter().map(clause).collect::<Option<_>>()?;
        Some(Self {
            original,
            layout,
            system: HornSystem { predicates: original.predicates.iter().map(predicate).collect(), clauses },
        })
    }

    /// Whether it derives nothing but images of what the original derives.
    pub fn is_exact(&self) -> bool {
        self.original.datatypes().into_iter().all(|datatype| is_exact(&Sort::Data(datatype)))
    }

    pub fn invariant(&self, predicate: usize, invariant: &Term) -> Term {
        let parameters = self.original.predicates[predicate].variables();
        invariant.instantiate(&parameters.iter().flat_map(|parameter| self.layout.view(parameter)).collect::<Vec<_>>())
    }

    /// A trace of the original through the same clauses, if there is one.
    pub fn trace(&self, trace: &Trace, solver: &mut Solver) -> Option<Trace> {
        let (mut variables, mut demands, mut facts) = (Vec::new(), Vec::new(), FxHashMap::default());
        for step in (trace.steps.len() <= MAX_STEPS).then_some(&trace.steps)? {
            let (clause, image, first) =
                (&self.original.clauses[step.clause], &self.system.clauses[step.clause], variables.len());
            variables.extend(
                clause.variables.iter().zip(first..).map(|(variable, id)| Term::variable(id, variable.sort.clone())),
            );
            let values: Vec<_> = step.values.iter().cloned().map(Some).collect();
            let fact = |call: &Application| {
                (call.predicate, call.arguments.iter().map(|argument| argument.evaluate(&values)).collect::<Vec<_>>())
            };
            let arguments =
                |call: &Application| call.map(|argument| argument.instantiate(&variables[first..])).arguments;
            for (premise, image) in clause.body.iter().zip(&image.body) {
                demands.push(all_equal(&arguments(premise), facts.get(&fact(image)).map(Vec::as_slice)?));
            }
            demands.push(clause.constraint.instantiate(&variables[first..]));
            facts.extend(image.head.as_ref().map(fact).zip(clause.head.as_ref().map(arguments)));
        }
        let Answer::Sat(values) = solver.check(&demands, &variables, EFFORT) else { return None };
        let mut values = values.into_iter();
        let step = |step: &Step| {
            let taken = values.by_ref().take(self.original.clauses[step.clause].variables.len());
            Some(Step { clause: step.clause, values: taken.collect::<Option<_>>()? })
        };
        Some(Trace { steps: trace.steps.iter().map(step).collect::<Option<_>>()? })
    }
}

/// Whether the sort has an image of few enough scalars, none of which holds data.
fn has_image(sort: &Sort) -> bool {
    let mut room = MAX_SCALARS;
    fits(sort, &mut room)
}

fn fits(sort: &Sort, room: &mut usize) -> bool {
    let fields = |datatype: &Datatype| datatype.constructors().flat_map(|made| made.fields()).collect::<Vec<_>>();
    *room = room.saturating_sub(1);
    *room > 0
        && match sort {
            Sort::Data(datatype) => datatype.is_recursive() || fields(datatype).iter().all(|field| fits(field, room)),
            Sort::Array(parts) => {
                [&parts.0, &parts.1].iter().all(|part| part.as_datatype().is_none() && fits(part, room))
            }
            _ => true,
        }
}

/// The image of one clause.
struct Translation {
    layout: Layout<'static>,
    variables: Vec<Variable>,
    /// What holds of the new variables.
    conditions: Vec<Term>,
    images: FxHashMap<Term, Image>,
}

impl Translation {
    fn clause(mut self, clause: &Clause) -> Option<Clause> {
        let mut call = |call: &Application| {
            let images = call.arguments.iter().map(|argument| self.image(argument)).collect::<Option<Vec<_>>>()?;
            Some(Application { predicate: call.predicate, arguments: images.concat() })
        };
        let body = clause.body.iter().map(&mut call).collect::<Option<_>>()?;
        let head = clause.head.as_ref().map_or(Some(None), |head| call(head).map(Some))?;
        let constraint = self.image(&clause.constraint)?;
        Some(Clause {
            body,
            head,
            constraint: Term::and([constraint, self.conditions].concat()),
            variables: self.variables,
            span: clause.span,
        })
    }

    fn fresh(&mut self, sort: &Sort) -> Image {
        let first = self.variables.len();
        let image: Vec<_> =
            self.layout.sorts(sort).into_iter().zip(first..).map(|(sort, id)| Term::variable(id, sort)).collect();
        self.variables.extend(image.iter().map(|part| Variable { name: String::new(), sort: part.sort().clone() }));
        self.conditions.push(self.layout.is_well_formed(sort, &image));
        image
    }

    fn image(&mut self, term: &Term) -> Option<Image> {
        if let Some(known) = self.images.get(term) {
            return Some(known.clone());
        }
        has_image(term.sort()).then_some(())?;
        let operands = term.children().iter().map(|child| self.image(child)).collect::<Option<Vec<_>>>()?;
        let image = match (term.kind(), &operands[..]) {
            (Kind::Quantified(..) | Kind::Apply(Op::Call(_), _), _) => return None,
            (Kind::Variable(_), _) => self.fresh(term.sort()),
            (Kind::Apply(Op::Construct(made), _), fields) => self.layout.construct(made, fields),
            (Kind::Apply(Op::Is(made), _), [value]) => vec![self.layout.made(made, value)],
            (Kind::Apply(Op::Field(made, field), whole), [value]) => {
                let fields = self.fields(made, value);
                self.images.extend(made.parts_of(&whole[0]).into_iter().zip(fields.clone()));
                fields[*field].clone()
            }
            (Kind::Apply(Op::Ite, _), [test, a, b]) => a.iter().zip(b).map(|(a, b)| test[0].ite(a, b)).collect(),
            (Kind::Apply(Op::Eq, sides), [a, b]) if is_exact(sides[0].sort()) => vec![all_equal(a, b)],
            // Data with equal images may still differ.
            (Kind::Apply(Op::Eq, _), [a, b]) => vec![Term::and([all_equal(a, b), self.fresh(&Sort::Bool).remove(0)])],
            _ => vec![term.with_children(operands.concat())],
        };
        self.images.insert(term.clone(), image.clone());
        Some(image)
    }

    /// The images of a datum's fields. They are arbitrary if another constructor made it.
    fn fields(&mut self, made: &Constructor, value: &Image) -> Vec<Image> {
        if made.datatype.constructors().count() == 1 && !made.datatype.is_recursive() {
            return self.layout.fields(made, value);
        }
        let fields: Vec<_> = made.fields().iter().map(|sort| self.fresh(sort)).collect();
        self.conditions
            .push(self.layout.made(made, value).implies(&all_equal(value, &self.layout.construct(made, &fields))));
        fields
    }
}
