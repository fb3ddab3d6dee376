//! Finds an operator's definition by its domain and name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensorproof_ir::stage::Tensor;

use crate::{Cx, Result, Value, control, extended, standard};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Domain {
    pub name: &'static str,
    /// The newest opset whose changes of meaning are known here.
    pub newest: i64,
}

impl Domain {
    pub const STANDARD: Self = Self { name: "", newest: 29 };
    pub const ML: Self = Self { name: "ai.onnx.ml", newest: 5 };
    pub const MICROSOFT: Self = Self { name: "com.microsoft", newest: 1 };
}

pub struct Operator {
    pub domain: Domain,
    pub name: &'static str,
    /// The first opset that has it.
    pub since: i64,
    pub(crate) define: fn(&mut Cx) -> Result<Vec<Value>>,
}

/// A family's table: `operators![STANDARD; "Relu" 1 => relu, "Abs" 1 => |cx| unary(cx, Unary::Abs)]`.
macro_rules! operators {
    ($domain:ident; $($name:literal $since:literal => $define:expr),* $(,)?) => {
        &[$($crate::Operator {
            domain: $crate::Domain::$domain,
            name: $name,
            since: $since,
            define: |cx| $crate::registry::call(cx, $define),
        }),*]
    };
}
pub(crate) use operators as table;

pub fn call<T: Outputs>(cx: &mut Cx, define: impl FnOnce(&mut Cx) -> Result<T>) -> Result<Vec<Value>> {
    define(cx).map(Outputs::values)
}

/// What an operator may return. An output that the node does not want may be `None` or left off the end.
pub trait Outputs {
    fn values(self) -> Vec<Value>;
}

impl Outputs for Value {
    fn values(self) -> Vec<Value> {
        vec![self]
    }
}

impl Outputs for Tensor {
    fn values(self) -> Vec<Value> {
        vec![Value::Tensor(self)]
    }
}

impl Outputs for Option<Tensor> {
    fn values(self) -> Vec<Value> {
        vec![self.map_or(Value::Absent, Value::Tensor)]
    }
}

impl<T: Outputs> Outputs for Vec<T> {
    fn values(self) -> Vec<Value> {
        self.into_iter().flat_map(Outputs::values).collect()
    }
}

/// Every operator, with the name of its family.
pub fn operators() -> impl Iterator<Item = (&'static str, &'static Operator)> {
    let families = standard::FAMILIES.iter().chain(&[("control", control::OPERATORS)]).chain(extended::FAMILIES);
    families.flat_map(|(family, operators)| operators.iter().map(move |operator| (*family, operator)))
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        operators().for_each(|(_, operator)| by_name.entry(operator.name).or_default().push(operator));
        by_name
    });
    BY_NAME.get(name)?.iter().copied().find(|operator| operator.domain.name == domain)
}
