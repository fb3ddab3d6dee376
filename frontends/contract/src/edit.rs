//! Changes a contract's text and leaves the rest of it, comments included, as it was.

use std::fmt;

use tensorproof_domains::Interval;
use tensorproof_ir::contract::{Contract, Entry, Promise, Stated, Waiver};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Restriction;
use tensorproof_ir::{DType, InputError, Scalar, Source};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

use crate::field;
use crate::names::Names;

/// Its `Display` is the edited text.
pub struct Editor<'a> {
    document: DocumentMut,
    /// What the document means, kept up to date so that a restriction of one end keeps the other.
    contract: Contract,
    model: &'a Model,
    introduction: String,
    has_crlf: bool,
}

impl<'a> Editor<'a> {
    /// `contract` is what `source` resolved to. Its entries from the command line and from a folder are written into
    /// the text.
    pub fn new(source: Option<&Source>, contract: &Contract, model: &'a Model) -> Result<Self, InputError> {
        let document = source.map(field::document).transpose()?.map(|document| document.into_mut()).unwrap_or_default();
        let has_crlf = source.is_some_and(|source| source.text.contains("\r\n"));
        let mut editor = Self { document, contract: contract.clone(), model, introduction: String::new(), has_crlf };
        for Stated { restriction, source } in &contract.stated {
            editor.state(restriction, &format!("From the folder: {source}."));
        }
        let stated: Vec<_> = contract.stated.iter().flat_map(|entry| editor.inputs_under(&entry.restriction)).collect();
        for (name, entry) in contract.dims.iter().filter(|(_, entry)| entry.place.is_none()) {
            editor.set_dim(name, entry.value, "");
        }
        for (name, entry) in
            contract.inputs.iter().filter(|(name, entry)| entry.place.is_none() && !stated.contains(name))
        {
            if let (Some(range), Some(table)) = (entry.value.range, editor.table(&["inputs", name])) {
                for replaced in ["ranges", "axis", "at_least", "at_most", "one_of"] {
                    table.remove(replaced);
                }
                editor.set_range(name, range, "");
            }
        }
        Ok(editor)
    }

    /// A comment that is not empty goes on the line above the entry.
    pub fn restrict(&mut self, restriction: &Restriction, comment: &str) {
        match restriction {
            Restriction::Dim { name, low, high } => {
                let current = self.contract.dim_range(name);
                self.set_dim(name, Interval::between(low.or(current.low()), high.or(current.high())), comment);
            }
            Restriction::Input { name, low, high } => self.set_range(name, (*low, *high), comment),
            Restriction::OneOf { name, values } => {
                let list = match values.strings() {
                    Some(strings) => strings.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect(),
                    None => values.iter().map(|value| number(value, Some(values.dtype()))).collect(),
                };
                self.set(&["inputs", name], "one_of", list, comment);
            }
            Restriction::Noise { deviations } => {
                self.set(&["random"], "max_deviations", i64::from(*deviations).into(), comment);
            }
            Restriction::Require(condition) if self.contract.require.iter().any(|entry| entry.value == *condition) => {}
            Restriction::Require(condition) => {
                self.contract.require.push(condition.clone().into());
                self.require(&condition.to_string(), comment);
            }
        }
    }

    pub fn waive(&mut self, waiver: &Waiver) {
        let keys =
            [("rule", Some(waiver.rule.name())), ("node", waiver.node.as_deref()), ("reason", Some(&waiver.reason))];
        let table = Table::from_iter(keys.into_iter().filter_map(|(key, text)| Some((key, text?))));
        let list = self.document.entry("waive").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
        let mut tables =
            std::mem::take(list).into_array_of_tables().unwrap_or_else(|one| one.into_table().into_iter().collect());
        tables.push(table);
        *list = Item::ArrayOfTables(tables);
    }

    /// Puts a comment at the top.
    pub fn introduce(&mut self, comment: &str) {
        self.introduction = comment_lines(comment);
    }

    /// Writes an entry that the contract has already, with what came with it.
    fn state(&mut self, restriction: &Restriction, comment: &str) {
        match restriction {
            Restriction::Require(condition) => self.require(&condition.to_string(), comment),
            _ => self.restrict(restriction, comment),
        }
        for input in self.inputs_under(restriction) {
            if let Some(axis) = self.contract.inputs.get(&input).and_then(|entry| entry.value.nonzero_along) {
                self.set(&["inputs", &input], "nonzero_along", (axis as i64).into(), "");
            }
            let is_feeder = |(_, promise): &(&String, &Entry<Promise>)| {
                promise.place.is_none() && promise.value.feeds.as_ref() == Some(&input)
            };
            if let Some(output) = self.contract.outputs.iter().find(is_feeder).map(|(name, _)| name.clone()) {
                self.set(&["outputs", &output], "feeds", input.into(), "");
            }
        }
    }

    fn inputs_under(&self, restriction: &Restriction) -> Vec<String> {
        let Restriction::Input { name, .. } = restriction else { return Vec::new() };
        Names::inputs(self.model).matching(name).into_iter().map(str::to_owned).collect()
    }

    fn set_dim(&mut self, name: &str, range: Interval, comment: &str) {
        self.contract.dims.insert(name.to_owned(), range.into());
        let size = |size: i128| Value::from(i64::try_from(size).unwrap_or(i64::MAX));
        let ends = [size(range.low().unwrap_or(0)), range.high().map_or(f64::INFINITY.into(), size)];
        self.set(&["dims"], name, range.as_point().map_or_else(|| Value::from_iter(ends), size), comment);
    }

    fn set_range(&mut self, name: &str, (low, high): (Scalar, Scalar), comment: &str) {
        let dtype = self.model.graph.inputs.iter().find(|input| input.name == name).and_then(|input| input.dtype());
        self.set(&["inputs", name], "range", Value::from_iter([low, high].map(|end| number(end, dtype))), comment);
        // The old range may have held the ends that name dims.
        let spec = self.contract.inputs.get(name).map(|entry| entry.value.clone()).unwrap_or_default();
        for (key, end) in [("at_least", spec.at_least), ("at_most", spec.at_most)] {
            end.inspect(|end| self.set(&["inputs", name], key, end.to_string().into(), ""));
        }
    }

    fn require(&mut self, condition: &str, comment: &str) {
        let item = self.document.entry("require").or_insert(toml_edit::value(Array::new()));
        if let Some(only) = item.as_str() {
            *item = toml_edit::value(Array::from_iter([only]));
        }
        let Some(list) = item.as_array_mut() else { return };
        if comment.is_empty() && !list.to_string().contains('\n') {
            return list.push(condition);
        }
        // What follows the last item may be its comment, which must stay behind it.
        let mut after_last = list.trailing().as_str().unwrap_or_default().to_owned();
        if let Some(last) = list.iter_mut().last() {
            after_last.insert_str(0, last.decor().suffix().and_then(|suffix| suffix.as_str()).unwrap_or_default());
            last.decor_mut().set_suffix("");
        }
        let comment: String = comment_lines(comment).lines().map(|line| format!("{line}\n    ")).collect();
        list.push_formatted(Value::from(condition).decorated(format!("{}\n    {comment}", after_last.trim_end()), ""));
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }

    fn set(&mut self, path: &[&str], key: &str, mut value: Value, comment: &str) {
        let takes_comments = path.iter().try_fold(self.document.as_item(), |item, name| item.get(name).ok_or(item));
        let takes_comments =
            takes_comments.unwrap_or_else(|parent| parent).as_table().is_some_and(|table| !table.is_dotted());
        let Some(table) = self.table(path) else { return };
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(key, Item::Value(value))),
        }
        if let Some(mut key) = table.key_mut(key).filter(|_| takes_comments && !comment.is_empty()) {
            let above = key.leaf_decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
            let prefix = format!("{}{}", above.trim_end_matches([' ', '\t']), comment_lines(comment));
            key.leaf_decor_mut().set_prefix(prefix);
        }
    }

    /// Makes the tables that are missing. `None` cannot happen in a contract that resolved.
    fn table(&mut self, path: &[&str]) -> Option<&mut dyn TableLike> {
        let mut item = self.document.as_item_mut();
        for name in path {
            let mut table = Table::new();
            table.set_implicit(true);
            let new =
                if item.is_inline_table() { toml_edit::value(table.into_inline_table()) } else { Item::Table(table) };
            item = item.as_table_like_mut()?.entry(name).or_insert(new);
        }
        item.as_table_like_mut()
    }
}

impl fmt::Display for Editor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let body = self.document.to_string().replace("\r\n", "\n");
        let gap = if self.introduction.is_empty() || body.is_empty() { "" } else { "\n" };
        let text = format!("{}{gap}{body}", self.introduction);
        f.write_str(&if self.has_crlf { text.replace('\n', "\r\n") } else { text })
    }
}

/// The shortest number that reads back as the same value of the type.
fn number(end: Scalar, dtype: Option<DType>) -> Value {
    let exact = match end {
        Scalar::Int(value) => return i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from),
        Scalar::Float(value) => value,
    };
    let reads_back =
        |short: &f64| dtype.and_then(DType::format).is_some_and(|format| format.round(*short) == format.round(exact));
    let is_plain = exact.fract() == 0.0 && exact.abs() < 1e6;
    let mut shorter = (0..17).filter_map(|digits| format!("{exact:.digits$e}").parse().ok());
    let value = if is_plain { exact } else { shorter.find(reads_back).unwrap_or(exact) };
    Scalar::Float(value).to_string().parse().unwrap_or(value.into())
}

fn comment_lines(text: &str) -> String {
    text.lines().map(|line| format!("# {}\n", line.replace(char::is_control, " "))).collect()
}
