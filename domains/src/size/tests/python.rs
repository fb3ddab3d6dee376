//! Reads Python's syntax, as Python would. It shares nothing with the printer that it checks.

use crate::size::{Cond, Size};

pub fn size(text: &str) -> Size {
    let mut reader = Reader(text);
    let size = reader.sum();
    assert_eq!(reader.0.trim(), "", "in {text}");
    size
}

pub fn cond(text: &str) -> Cond {
    let mut reader = Reader(text);
    let cond = reader.disjunction().unwrap_or_else(|| panic!("no condition: {text}"));
    assert_eq!(reader.0.trim(), "", "in {text}");
    cond
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn disjunction(&mut self) -> Option<Cond> {
        let mut first = self.comparison()?;
        while self.eat("and ") {
            first = first & self.comparison()?;
        }
        Some(if self.eat("or ") { first | self.disjunction()? } else { first })
    }

    fn comparison(&mut self) -> Option<Cond> {
        let mut inner = *self;
        if let Some(cond) = inner.eat("(").then(|| inner.disjunction()).flatten().filter(|_| inner.eat(")")) {
            *self = inner;
            return Some(cond);
        }
        let (mut left, mut chain) = (self.sum(), None);
        while let Some(sign) = ["<=", ">=", "==", "!=", "<", ">"].into_iter().find(|sign| self.eat(sign)) {
            let right = self.sum();
            let link = match sign {
                "<=" => left.at_most(&right),
                ">=" => left.at_least(&right),
                "==" => left.equals(&right),
                "!=" => left.differs(&right),
                "<" => left.below(&right),
                _ => left.above(&right),
            };
            (left, chain) = (right, Some(chain.unwrap_or(Cond::TRUE) & link));
        }
        chain
    }

    fn sum(&mut self) -> Size {
        let mut sum = self.product();
        while let Some(sign) = ["+", "-"].into_iter().find(|sign| self.eat(sign)) {
            sum = if sign == "+" { sum + self.product() } else { sum - self.product() };
        }
        sum
    }

    fn product(&mut self) -> Size {
        let mut left = self.factor();
        while let Some(sign) = ["*", "//", "%"].into_iter().find(|sign| self.eat(sign)) {
            left = match (sign, self.factor()) {
                ("*", right) => left * right,
                ("//", right) => left.div_floor(right),
                (_, right) => left.rem_floor(right),
            };
        }
        left
    }

    fn factor(&mut self) -> Size {
        if self.eat("-") {
            return -self.factor();
        }
        if let Some(opening) = ["min(", "max(", "("].into_iter().find(|opening| self.eat(opening)) {
            let first = self.sum();
            let whole = match (opening, self.eat(",")) {
                ("min(", true) => first.minimum(self.sum()),
                ("max(", true) => first.maximum(self.sum()),
                _ => first,
            };
            self.eat(")");
            return whole;
        }
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()));
        self.0 = rest;
        word.parse().map_or_else(|_| Size::named(word), Size::constant)
    }
}
