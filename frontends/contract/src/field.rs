//! A TOML value that knows where it came from, so that every error points at it.

use std::ops::Range;
use std::path::Path;

use tensorproof_ir::contract::Entry;
use tensorproof_ir::{InputError, Place, Scalar, Source, Span};
use toml_edit::{Document, Item, TableLike, Value};

use crate::suggestion::suggestion;

pub type Resolved<T> = Result<T, InputError>;

/// TOML puts a key that follows a table's header into that table.
pub const MISPLACED_REQUIRE: &str = "`require` must stand above the first table";

pub fn document(source: &Source) -> Resolved<Document<&str>> {
    Document::parse(source.text.as_str()).map_err(|error| {
        let span = span(error.span());
        let error = source.error(span, format!("this is not valid TOML: {}", error.message().trim()));
        match &error.place {
            Some(place) if place.line_text.contains(['“', '”']) => error.with_help("use straight quotes"),
            Some(place) if place.line_text.contains("..") => error.with_help("write a range as `[low, high]`"),
            Some(place) if place.line_text.contains(['*', '/', ':']) && !place.line_text.contains('"') => {
                error.with_help("a name with signs in it goes in double quotes")
            }
            _ => error,
        }
    })
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    File(&'a Source),
    /// An option of the command line, as it was given for that model.
    Option(&'a str, &'a Path),
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    origin: Origin<'a>,
    content: Content<'a>,
    span: Span,
    pub key: &'a str,
    key_span: Span,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Table(&'a dyn TableLike),
    Tables(&'a toml_edit::ArrayOfTables),
    Value(&'a Value),
}

/// One end of a range.
#[derive(Clone, Copy)]
pub enum End<'a> {
    Number(Scalar),
    Expression(Field<'a>),
}

impl<'a> Field<'a> {
    pub fn root(source: &'a Source, table: &'a dyn TableLike) -> Self {
        let span = Span::default();
        Self { origin: Origin::File(source), content: Content::Table(table), span, key: "", key_span: span }
    }

    pub fn given(origin: Origin<'a>, key: &'a str, value: &'a Value) -> Self {
        Self { origin, content: Content::Value(value), span: Span::default(), key, key_span: Span::default() }
    }

    pub fn error(&self, cause: impl Into<String>) -> InputError {
        match self.origin {
            Origin::File(source) => source.error(self.span, cause),
            Origin::Option(option, model) => InputError::new(model, format!("in `{option}`, {}", cause.into())),
        }
    }

    /// The same field, whose errors point at its key.
    pub fn at_key(&self) -> Self {
        Self { span: self.key_span, ..*self }
    }

    /// The same string, whose errors point at a part of it where escapes allow.
    pub fn within(&self, part: Range<usize>) -> Self {
        let (Origin::File(source), Some(text)) = (self.origin, self.as_text()) else { return *self };
        let Some(offset) = source.text[self.span.start..self.span.end].find(text) else { return *self };
        let start = self.span.start + offset;
        Self { span: Span { start: start + part.start, end: start + part.end }, ..*self }
    }

    pub fn place(&self) -> Option<Place> {
        if let Origin::File(source) = self.origin { Some(source.place(self.span)) } else { None }
    }

    pub fn entry<T>(&self, value: T) -> Entry<T> {
        Entry { value, place: self.place() }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_) | Content::Value(Value::InlineTable(_)))
    }

    pub fn fields(&self) -> Resolved<Vec<Self>> {
        let table = match self.content {
            Content::Table(table) => table,
            Content::Value(Value::InlineTable(table)) => table,
            _ => return Err(self.error(format!("`{}` must be a table", self.key))),
        };
        let field = |(key, item): (&'a str, &'a Item)| {
            let content = match item {
                Item::Value(value) => Content::Value(value),
                Item::Table(table) => Content::Table(table),
                Item::ArrayOfTables(tables) => Content::Tables(tables),
                Item::None => return None,
            };
            let key_span = table.key(key).and_then(|key| key.span());
            let span = span(item.span().or(key_span.clone()));
            Some(Self { origin: self.origin, content, span, key, key_span: self::span(key_span) })
        };
        Ok(table.iter().filter_map(field).collect())
    }

    /// The value of each key that the table may have. Any other key is an error.
    pub fn keys<const N: usize>(&self, known: [&str; N]) -> Resolved<[Option<Self>; N]> {
        let mut values = [None; N];
        for field in self.fields()? {
            let Some(position) = known.iter().position(|key| *key == field.key) else {
                let help = match field.key {
                    "require" => MISPLACED_REQUIRE.to_owned(),
                    _ if field.is_table() && !self.key.is_empty() => {
                        format!("a name with dots goes in quotes, as in \"{}.{}\"", self.key, field.key)
                    }
                    key => suggestion(key, known),
                };
                return Err(field.at_key().error(format!("`{}` is not a key here", field.key)).with_help(help));
            };
            values[position] = Some(field);
        }
        Ok(values)
    }

    pub fn needs(&self, key: &str, value: Option<Self>) -> Resolved<Self> {
        value.ok_or_else(|| self.error(format!("this table needs the key `{key}`")))
    }

    /// The items of a list. Anything else stands for a list of itself.
    pub fn items(&self) -> Vec<Self> {
        let item = |content, place| Self { content, span: span(place), ..*self };
        match self.content {
            Content::Tables(tables) => tables.iter().map(|table| item(Content::Table(table), table.span())).collect(),
            Content::Value(Value::Array(values)) => values.iter().map(|v| item(Content::Value(v), v.span())).collect(),
            _ => vec![*self],
        }
    }

    pub fn as_text(&self) -> Option<&'a str> {
        if let Content::Value(value) = self.content { value.as_str() } else { None }
    }

    pub fn text(&self) -> Resolved<&'a str> {
        self.as_text().ok_or_else(|| self.error("expected a string in quotes"))
    }

    pub fn flag(&self) -> Resolved<bool> {
        match self.content {
            Content::Value(Value::Boolean(flag)) => Ok(*flag.value()),
            _ => Err(self.error("expected `true` or `false`")),
        }
    }

    /// Never NaN. A string may hold an integer that is too large for TOML.
    pub fn number(&self) -> Resolved<Scalar> {
        let number = match self.content {
            Content::Value(Value::Integer(value)) => Some(Scalar::Int((*value.value()).into())),
            Content::Value(Value::Boolean(value)) => Some(Scalar::Int((*value.value()).into())),
            Content::Value(Value::Float(value)) => Some(Scalar::Float(*value.value())),
            _ => self
                .as_text()
                .and_then(|text| text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::Float)).ok()),
        };
        number.filter(|number| !number.to_f64().is_nan()).ok_or_else(|| self.error("expected a number"))
    }

    pub fn integer(&self) -> Resolved<i128> {
        match self.number()? {
            Scalar::Float(value) if value.fract() != 0.0 => Err(self.error("expected a whole number")),
            number => Ok(number.to_i128()),
        }
    }

    /// `[low, high]`, or one value that is both.
    pub fn ends(&self) -> Resolved<[Self; 2]> {
        match (self.content, &self.items()[..]) {
            (_, &[low, high]) => Ok([low, high]),
            (Content::Value(value), _) if !value.is_array() && !value.is_inline_table() => Ok([*self; 2]),
            _ => Err(self.error("expected `[low, high]` or one number")),
        }
    }

    pub fn end(&self) -> Resolved<End<'a>> {
        self.number().map(End::Number).or_else(|error| self.as_text().map(|_| End::Expression(*self)).ok_or(error))
    }

    /// A range whose ends are numbers in order.
    pub fn numbers(&self) -> Resolved<(Scalar, Scalar)> {
        let [low, high] = self.ends()?;
        self.ordered(low.number()?, high.number()?)
    }

    pub fn ordered(&self, low: Scalar, high: Scalar) -> Resolved<(Scalar, Scalar)> {
        let is_empty = match (low, high) {
            (Scalar::Int(low), Scalar::Int(high)) => low > high,
            _ => low.to_f64() > high.to_f64(),
        };
        if is_empty {
            return Err(self.error(format!("the range is empty, because {low} is above {high}")));
        }
        Ok((low, high))
    }
}

fn span(range: Option<Range<usize>>) -> Span {
    range.map_or(Span::default(), |range| Span { start: range.start, end: range.end })
}
