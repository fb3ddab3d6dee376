//! The kernels for what no stage computes: they count, find and rank elements.

use tensorproof_ir::DType;
use tensorproof_ir::stage::CastMode;

use crate::Result;
use crate::conversion::converted;
use crate::helpers::Helpers;
use crate::sizes::Notation;
use crate::syntax::c_type;

pub struct Searches<'a> {
    pub helpers: &'a mut Helpers,
    pub notation: &'a Notation,
    /// Of the tensor that is searched.
    pub dtype: DType,
}

impl Searches<'_> {
    pub fn count_non_zero(&mut self) -> Result<String> {
        self.kernel("count_nonzero_$type", &[])
    }

    pub fn non_zero(&mut self) -> Result<String> {
        self.helpers.position(3, self.notation);
        self.kernel("nonzero_$type", &[])
    }

    pub fn best(&mut self, largest: bool) -> Result<String> {
        self.helpers.position(3, self.notation);
        let (order, name, [a, b]) =
            if largest { ("largest", "above", ["a", "b"]) } else { ("smallest", "below", ["b", "a"]) };
        let (a, b) = (self.number(a)?, self.number(b)?);
        let nan = if self.dtype.is_float() { format!(" || (isnan({a}) && !isnan({b}))") } else { String::new() };
        let beats = self.helpers.giving("int", name, self.dtype, &format!("{a} > {b}{nan}"))?;
        self.kernel("$order_$type", &[("$order", order), ("$beats", &beats)])
    }

    /// An element as C can compare it.
    fn number(&mut self, element: &str) -> Result<String> {
        converted(self.helpers, element, self.dtype, self.dtype.widened(), CastMode::Plain)
    }

    fn kernel(&mut self, name: &str, extra: &[(&str, &str)]) -> Result<String> {
        let (index, limit, element) = (self.notation.index_type(), self.notation.index_limit(), c_type(self.dtype)?);
        let read = self.number("")?.replace("()", "");
        let words = [
            ("$type", self.dtype.name()),
            ("$element", &element),
            ("$read", &read),
            ("$index", &index),
            ("$limit", &limit),
        ];
        Ok(self.helpers.listed(name, &[&words[..], extra].concat()))
    }
}
