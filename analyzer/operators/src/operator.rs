//! An operator, and the macro that lists those of a family.

use tensorproof_ir::stage::Tensor;

use crate::{Cx, Result, Value};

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
            define: |cx| $crate::operator::call(cx, $define),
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
