//! `SELECT TRANSFORM (…) USING 'command'`, and its other names, `MAP` and `REDUCE`.
//!
//! The parser gets a `SELECT` of the arguments, after a first item that calls an internal function with the rest.

use std::sync::Arc;

use sqlparser::ast::{self, SelectItem};
use sqlparser::tokenizer::{Span, Token};

use super::binder::{Binder, Bound};
use super::dialect::{self, syntax_error};
use super::hive::{RowFormat, respell_types};
use super::location::Locate;
use super::scope::{self, Field};
use super::token_tree::{INTERNAL, Tree, fill, starts_with};
use super::{parser, syntax};
use crate::data::types::TEXT;
use crate::data::{Column, Value, type_names};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{Code, ColumnId, Command, Names, Plan, Transform};

/// The words that end a list of columns with no brackets.
const AFTER_COLUMNS: &str = "from where group having window qualify cluster distribute sort order limit offset union \
    except intersect row recordreader insert";

/// Works on the trees between two brackets, and not on those further in.
pub fn respell_transforms(trees: Vec<Tree>) -> Result<Vec<Tree>> {
    let mut out: Vec<Tree> = Vec::with_capacity(trees.len());
    let mut rest = trees.into_iter();
    while let Some(tree) = rest.next() {
        let ahead = rest.as_slice();
        let is_command = || {
            let is_sample = starts_with(ahead, &["sample"]);
            !is_sample && ahead.iter().take(2).all(|next| !next.is("("))
        };
        match (tree.is("using") && is_command()).then(|| first_word(&out)).flatten() {
            Some(at) => {
                let (before, span) = (out.split_off(at + 1), out[at].token.span);
                out.truncate(at - usize::from(at > 0 && out[at - 1].is("select")));
                let mut after = ahead;
                out.extend(select(&before, &mut after, span).near(span.start)?);
                rest.nth(ahead.len() - after.len() - 1);
            }
            None => out.push(tree),
        }
    }
    Ok(out)
}

/// Where the `TRANSFORM`, `MAP` or `REDUCE` is, if these trees come before its `USING`.
fn first_word(trees: &[Tree]) -> Option<usize> {
    let follows = |at: usize, words| at > 0 && trees[at - 1].is(words);
    let is_bound = |&at: &usize| trees[at].is("select using pivot") || trees[at].is("from") && !follows(at, "distinct");
    match (0..trees.len()).rfind(is_bound) {
        Some(at) if trees[at].is("pivot") => None,
        Some(at) if trees[at].is("select") && starts_with(&trees[at + 1..], &["transform map reduce"]) => Some(at + 1),
        bound => (bound.unwrap_or(0)..trees.len()).find(|&at| {
            let is_alias = starts_with(&trees[at + 1..], &["map reduce"])
                && trees.get(at + 2).is_some_and(|next| !next.is("( [ . , row"));
            trees[at].is("map reduce") && !is_alias && !follows(at, "as . from join , table into")
        }),
    }
}

/// The `SELECT` for what comes `before` a `USING`, and for what it takes from `after` it.
fn select(before: &[Tree], after: &mut &[Tree], span: Span) -> Result<Vec<Tree>> {
    let ends_arguments = |at: &usize| starts_with(&before[*at..], &["row", "format"]) || before[*at].is("recordwriter");
    let (args, mut input_format) = before.split_at((0..before.len()).find(ends_arguments).unwrap_or(before.len()));
    let args = match args {
        [group] if group.is("(") && !starts_with(group.inside(), &["select from with"]) => group.inside().to_vec(),
        _ => args.to_vec(),
    };
    let command = match after.split_off_first().map(Tree::kind) {
        Some(Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) => text,
        Some(Token::DollarQuotedString(text)) => &text.value,
        Some(Token::Word(word)) if word.quote_style == Some('"') => &word.value,
        _ => return Err(not_a_literal()),
    };
    if after.first().is_some_and(|next| !matches!(next.kind(), Token::Word(_))) {
        return Err(not_a_literal());
    }
    let columns = if starts_with(after, &["as"]) { columns(after, span)? } else { Vec::new() };
    let string = |text: &str| Tree::of(Token::SingleQuotedString(text.into()), span);
    let mut call = vec![string(command)];
    for format in [row_format(&mut input_format)?, row_format(after)?] {
        call.extend(fill(", ? , ?", span, [vec![string(&format.separator(0)?)], vec![string(&format.null)]]));
    }
    if let Some(stray) = input_format.first() {
        return Err(syntax_error(format!("expected USING, found {}", stray.kind())).near(stray.token.span.start));
    } else if args.is_empty() {
        return Err(syntax_error("a script needs at least one value to read"));
    }
    Ok(fill("SELECT [transform ( ? ? ) , ?", span, [call, columns, respell_types(args)?]))
}

fn not_a_literal() -> Error {
    syntax_error("the command after USING must be one text in quotes")
        .with_hint("a script finds --param NAME=VALUE in the variable MRSQL_PARAM_NAME")
}

/// Takes `AS (name [TYPE], …)`, whose brackets may be left out, and gives `, CAST(name AS TYPE)` for each.
fn columns(trees: &mut &[Tree], span: Span) -> Result<Vec<Tree>> {
    let (list, length) = match &trees[1..] {
        [group, ..] if group.is("(") => (respell_types(group.inside().to_vec())?, 1),
        rest => {
            let is_end = |at: &usize| rest[*at].is(AFTER_COLUMNS) && !rest[at - 1].is(",");
            let length = (1..rest.len()).find(is_end).unwrap_or(rest.len());
            (rest[..length].to_vec(), length)
        }
    };
    *trees = &trees[1 + length..];
    let mut casts = Vec::new();
    for column in list.split(|tree| tree.is(",")) {
        let Some((Tree { token, .. }, data_type)) = column.split_first() else {
            return Err(syntax_error("expected the name of a column after AS"));
        };
        let Token::Word(name) = &token.token else {
            return Err(syntax_error(format!("expected the name of a column, found {token}")).near(token.span.start));
        };
        let name = Tree::of(Token::make_word(&name.value, Some('"')), token.span);
        let data_type = if data_type.is_empty() { fill("VARCHAR", span, []) } else { data_type.to_vec() };
        casts.extend(fill(", CAST ( ? AS ? )", span, [vec![name], data_type]));
    }
    Ok(casts)
}

/// Takes a `ROW FORMAT`, if one is next.
fn row_format(trees: &mut &[Tree]) -> Result<RowFormat> {
    const MOST_WORDS: usize = 32;
    let mut format = RowFormat::with_fields(b'\t');
    let mut parser = dialect::parser(trees.iter().take(MOST_WORDS).map(|tree| tree.token.clone()).collect());
    if parser::take_words(&mut parser, "row format") {
        format = RowFormat::parse(&mut parser)?;
        *trees = &trees[parser.index().min(trees.len())..];
    }
    if starts_with(trees, &["recordreader recordwriter"]) {
        return Err(parser::refuse_next(&parser, "TRANSFORM with"));
    } else if format.separators[1..] != RowFormat::with_fields(0).separators[1..] {
        return Err(Error::unsupported("COLLECTION ITEMS or MAP KEYS in TRANSFORM")
            .with_hint("send array_to_string(…) of a list, and split what comes back"));
    }
    Ok(format)
}

/// The call that stands for the script, if the `SELECT` has one.
pub fn script_of(select: &ast::Select) -> Option<&ast::Function> {
    let Some(SelectItem::UnnamedExpr(ast::Expr::Function(call))) = select.projection.first() else { return None };
    let name = syntax::simple_name(&call.name).ok()?;
    (name.quote_style == Some(INTERNAL) && name.value == "transform").then_some(call)
}

impl Binder<'_> {
    /// What the script makes of the rows.
    pub fn transform(&mut self, script: &ast::Function, rows: Bound) -> Result<Bound> {
        if !self.catalog.allows_scripts {
            return Err(Error::invalid("this session may not run scripts")
                .with_hint("the program that made the session must allow them, as Session::allow_scripts does"));
        } else if !rows.plan.free_columns().is_empty() {
            return Err(Error::unsupported("a TRANSFORM that reads an outer query's columns"));
        }
        let (mut texts, mut outputs) = (Vec::new(), Vec::<Column>::new());
        for arg in syntax::plain_arguments(script)? {
            match arg {
                ast::Expr::Cast { expr, data_type, .. } if let ast::Expr::Identifier(name) = &**expr => {
                    if outputs.iter().any(|known| known.name.eq_ignore_ascii_case(&name.value)) {
                        return Err(Error::invalid(format!("the column {name} is declared twice")).near(name));
                    }
                    outputs.push(Column::new(&name.value, type_names::bind(data_type).near(name)?));
                }
                ast::Expr::Value(text) => texts.extend(text.value.clone().into_string()),
                _ => {}
            }
        }
        let [text, input_delimiter, input_null, output_delimiter, output_null] =
            <[String; 5]>::try_from(texts).map_err(|_| Error::internal("a TRANSFORM has lost its command"))?;
        let gives_rest_of_line = outputs.is_empty();
        if gives_rest_of_line {
            outputs = vec![Column::new("key", TEXT), Column::new("value", TEXT)];
        }
        let Bound { mut plan, mut fields } = rows;
        own_reducers(&mut plan, &mut self.names);
        scope::make_names_unique(&mut fields);
        let variable = |(name, value)| (format!("MRSQL_PARAM_{name}"), value);
        let command = Command {
            text,
            environment: self.catalog.parameter_texts().map(variable).collect(),
            files: self.catalog.added_files.clone(),
            delimiters: [input_delimiter, output_delimiter].map(|text| text.bytes().next().unwrap_or(b'\t')),
            nulls: [input_null, output_null],
            takes_rest_of_line: fields.last().is_some_and(|last| is_rest_of_line(&plan, last.column().0)),
            gives_rest_of_line,
        };
        let inputs = fields.iter().map(|field| Column::new(&field.name, field.expr.data_type())).collect();
        let args = fields.into_iter().map(|field| field.expr).collect();
        let fields: Vec<_> = outputs.iter().map(|it| self.fresh_field(&it.name, it.data_type.clone())).collect();
        let columns = fields.iter().map(Field::column).collect();
        let transform = Arc::new(Transform { inputs, outputs, code: Code::Script(command) });
        Ok(Bound { plan: Plan::Transform { input: Box::new(plan), args, columns, transform }, fields })
    }
}

/// Gives a script its own copy of a shared query that ends in reducers, since kept rows no longer know theirs.
fn own_reducers(plan: &mut Plan, names: &mut Names) {
    fn ends_in_reducers(plan: &Plan) -> bool {
        match plan {
            Plan::Shared { plan, .. } => ends_in_reducers(plan),
            _ if keeps_reducers(plan) => ends_in_reducers(plan.inputs()[0]),
            _ => matches!(plan, Plan::Sort { .. } | Plan::Distribute { .. }),
        }
    }
    fn keeps_reducers(plan: &Plan) -> bool {
        matches!(plan, Plan::Project { .. } | Plan::Filter { .. } | Plan::Unnest { .. } | Plan::Limit { .. })
    }
    if let Plan::Shared { plan: shared, columns } = plan
        && ends_in_reducers(shared)
    {
        let copy = shared.copy(names);
        let emitted = copy.columns();
        let exprs = columns.iter().map(|&(id, at)| (id, Expr::Column(emitted[at].0, emitted[at].1.clone()))).collect();
        *plan = copy.project(exprs);
    }
    if keeps_reducers(plan) {
        plan.inputs_mut().into_iter().for_each(|input| own_reducers(input, names));
    }
}

/// Whether the column's values are lines of a file, or the `value`s of a script with no `AS`, unchanged.
fn is_rest_of_line(plan: &Plan, id: ColumnId) -> bool {
    let at_position = |plan: &Plan, at: usize| is_rest_of_line(plan, plan.ids()[at]);
    match plan {
        Plan::Scan { source, columns, .. } => source.holds_lines() && columns.contains(&(id, 0)),
        Plan::Shared { plan, columns } => columns.iter().any(|&(own, at)| own == id && at_position(plan, at)),
        Plan::Union { inputs, columns } => (columns.iter().position(|column| column.0 == id))
            .is_some_and(|at| inputs.iter().all(|input| at_position(input, at))),
        Plan::Transform { columns, transform, .. } => {
            matches!(&transform.code, Code::Script(command) if command.gives_rest_of_line) && columns[1].0 == id
        }
        Plan::Project { input, exprs } | Plan::Aggregate { input, keys: exprs, .. } => {
            let source = exprs.iter().find(|item| item.0 == id).and_then(|item| passed_column(&item.1));
            source.is_some_and(|id| is_rest_of_line(input, id))
        }
        _ => plan.inputs().into_iter().any(|input| is_rest_of_line(input, id)),
    }
}

/// The column whose value this is wherever it is not NULL.
fn passed_column(expr: &Expr) -> Option<ColumnId> {
    let is_null = |result: &Expr| matches!(result, Expr::Literal(scalar) if scalar.value == Value::Null);
    match expr {
        Expr::Column(id, _) => Some(*id),
        Expr::Case { branches, otherwise } if branches.iter().all(|it| is_null(&it.1)) => passed_column(otherwise),
        _ => None,
    }
}
