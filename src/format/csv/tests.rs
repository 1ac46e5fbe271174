use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::dialect::Marks;
use super::index::Index;
use super::tokenize::{Tokenizer, tokenizers};
use super::*;
use crate::format::text::blocks::Block;
use crate::format::text::cells::PADDING;

type Rows = Vec<Vec<String>>;

/// Declines every block, which leaves it to [`Dialect::row`].
const BY_ROWS: Tokenizer = |_, _| None;

fn commas() -> Dialect {
    Marks::new(",").try_into().unwrap()
}

/// The good rows, and the bytes of all whole ones.
fn cut(text: &str, width: usize, tokenizer: Tokenizer) -> (Rows, usize) {
    let layout =
        Layout { dialect: commas(), width, has_spare_field: false, pads: false, may_escape: false, fields: Vec::new() };
    let mut bytes = [text.as_bytes(), &b"\",\n\r".repeat(PADDING / 4)].concat();
    let (mut block, mut index) =
        (Block { bytes: &mut bytes, length: text.len(), is_decoded: false }, Index::new(tokenizer));
    let whole = index.whole_rows(&block, &layout.dialect);
    let indexed = index.build(&mut block, &layout, true).unwrap();
    assert_eq!(whole, indexed.bytes);
    let mut rows = vec![Vec::new(); indexed.rows];
    for field in (0..width).filter(|_| indexed.rows > 0) {
        let cells = index.cells(block.bytes, &layout, field, 0..indexed.rows);
        rows.iter_mut().enumerate().for_each(|(row, all)| all.push(String::from_utf8(cells.get(row).into()).unwrap()));
    }
    (rows, whole)
}

fn with_csv_core(text: &str) -> Rows {
    let (mut reader, mut input) = (csv_core::Reader::new(), text.as_bytes());
    let (mut rows, mut row, mut field) = (Vec::new(), Vec::new(), vec![0; text.len()]);
    while let (csv_core::ReadFieldResult::Field { record_end }, read, written) = reader.read_field(input, &mut field) {
        input = &input[read..];
        row.push(String::from_utf8(field[..written].into()).unwrap());
        rows.extend(record_end.then(|| std::mem::take(&mut row)));
    }
    rows
}

/// Three fields in each row, with quotes inside bare fields too.
fn well_formed() -> impl Strategy<Value = String> {
    let field = || prop_oneof![8 => "[aé ]{0,9}", 1 => "a{50,90}", 4 => "\"([aé,\n\r]|\"\"){0,20}\""];
    let row = (field(), field(), field(), "\n|\r\n").prop_map(|(a, b, c, end)| format!("{a},{b},{c}{end}"));
    let odd = "a\"a,,\n|a,b,c\r|\n";
    prop::collection::vec(prop_oneof![20 => row, 1 => odd], 1..12).prop_map(|rows| rows.concat() + "x,y,z\n")
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_tokenizer_agrees_with_csv_core(text in well_formed()) {
        for tokenizer in tokenizers().into_iter().chain([BY_ROWS]) {
            prop_assert_eq!(cut(&text, 3, tokenizer), (with_csv_core(&text), text.len()));
        }
    }

    #[test]
    fn every_tokenizer_agrees_with_the_grammar_on_damaged_text(
        text in well_formed(),
        damage in "[\",\r\n a]{0,3}",
        places: [prop::sample::Index; 2],
        width in prop::sample::select(vec![1, 3, 3, 3]),
    ) {
        let mut text = if width == 1 { text.replace(',', "\n") } else { text };
        text.insert_str(text.floor_char_boundary(places[0].index(text.len())), &damage);
        let text = &text[..text.floor_char_boundary(places[1].index(text.len() + 1))];
        for tokenizer in tokenizers() {
            prop_assert_eq!(cut(text, width, tokenizer), cut(text, width, BY_ROWS));
        }
    }
}

#[test]
fn a_row_start_is_guessed_from_inside_quotes_whose_lines_look_like_rows() {
    let row = "1,a,\"note\n7,fake,row\n8,fake,\"\"row\"\"\n\"\n";
    let text = row.repeat(20);
    for offset in 0..row.len() {
        let guess = commas().guess_row_start(&text.as_bytes()[offset..], 3).unwrap();
        assert_eq!((offset + guess) % row.len(), 0, "from {offset}");
    }
}
