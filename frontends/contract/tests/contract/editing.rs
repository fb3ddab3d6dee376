use tensorproof_contract::Editor;
use tensorproof_domains::size::Size;
use tensorproof_ir::contract::Waiver;
use tensorproof_ir::report::Restriction;
use tensorproof_ir::{Rule, Scalar, Source};

use crate::{model, overridden, read};

fn edited(text: &str, dims: &[&str], edit: impl FnOnce(&mut Editor)) -> String {
    let model = model();
    let mut editor =
        Editor::new(Some(&Source::new("c.toml", text)), &overridden(text, dims, &[]).unwrap(), &model).unwrap();
    edit(&mut editor);
    let text = editor.to_string();
    read(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    text
}

fn restrict_all(editor: &mut Editor) {
    editor.restrict(&Restriction::Dim { name: "batch".into(), low: None, high: Some(4) }, "one");
    let (low, high) = (Scalar::Float(-3e38f32 as f64), Scalar::Float(0.1f32.into()));
    editor.restrict(&Restriction::Input { name: "past.0.key".into(), low, high }, "two\nlines");
    editor.restrict(&Restriction::Require(Size::named("pixels[2]").is_multiple_of(32)), "three");
}

#[test]
fn a_new_contract_is_laid_out_with_its_comments() {
    let expected = r#"require = [
    # three
    "`pixels[2]` % 32 == 0",
]

[dims]
past = [0, inf]
# one
batch = [1, 4]

[inputs."past.0.key"]
# two
# lines
range = [-3e38, 0.1]
"#;
    assert_eq!(edited("", &["past=0.."], restrict_all), expected);
}

#[test]
fn the_rest_of_the_text_stays() {
    let text = "# mine\r\n[dims]\r\nbatch  =  [2, 8]  # why\r\npast = 1\r\n";
    let restriction = Restriction::Dim { name: "batch".into(), low: None, high: Some(4) };
    assert_eq!(edited(text, &[], |editor| editor.restrict(&restriction, "")), text.replace('8', "4"));
}

#[test]
fn every_layout_of_toml_can_be_edited() {
    for text in [
        "require = 'past < 9'\ndims = { 'b*' = [2, 8] }\ninputs = { ids = { range = 1 } }\nwaive = []",
        "require = [\n  'past < 9' # mine\n]\ndims.batch = [2, 8]\ninputs.'past.*'.range = 1",
        "require = ['past < 9']\n[dims]\nbatch = [2, 8]\n[inputs]\n'past.0.key'.range = 1\n[waive]\nrule = 'index'\nreason = 'x'",
    ] {
        let waiver = Waiver { rule: Rule::Shape, node: Some("/mask/Cast".into()), reason: "a \"b\"".into() };
        let text = edited(text, &[], |editor| {
            restrict_all(editor);
            editor.waive(&waiver);
        });
        let contract = read(&text).unwrap();
        assert_eq!((contract.dim_range("batch").low(), contract.dim_range("batch").high()), (Some(2), Some(4)));
        assert_eq!(contract.inputs["past.0.key"].value.range.unwrap().1, Scalar::Float(0.1f32.into()));
        assert_eq!((contract.require.len(), &contract.waivers.last().unwrap().value.reason), (2, &waiver.reason));
    }
}

#[test]
fn a_new_range_keeps_an_end_that_names_a_dim() {
    let restriction = Restriction::Input { name: "ids".into(), low: Scalar::Int(0), high: Scalar::Int(9) };
    let text = edited("[inputs.ids]\nrange = [0, 'past']\n", &[], |editor| editor.restrict(&restriction, ""));
    assert_eq!(text, "[inputs.ids]\nrange = [0, 9]\nat_most = \"past\"\n");
}
