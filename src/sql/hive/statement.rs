//! Tells Hive's statements from the others, and binds the small ones.

use std::collections::BTreeSet;
use std::path::Path;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::respell::SHOW_FUNCTIONS;
use super::storage::string;
use crate::aggregate;
use crate::data::types::TEXT;
use crate::error::{Error, ErrorKind, Result};
use crate::expr;
use crate::plan::{AddedFile, FileContent, Plan};
use crate::sql::binder::{Binder, Bound};
use crate::sql::catalog::{Catalog, Definition};
use crate::sql::dialect;
use crate::sql::literal::text;
use crate::sql::location::Locate;
use crate::sql::parser::{expect_end, last_query, refuse_next, table_name, take_word, take_words};
use crate::sql::statement::Statement;
use crate::sql::token_tree::{INTERNAL, is_word};
use crate::sql::tokens::tokenize;

#[derive(Clone, Copy)]
pub enum Form {
    Add,
    CreateTable,
    Insert,
    Load,
    Repair,
    Set,
    Reset,
    ShowFunctions,
}

/// What the statement that is next is, if it is one of Hive's.
pub fn form_of(parser: &Parser, catalog: &Catalog) -> Option<Form> {
    let token = |at: usize| &parser.token_at(parser.index() + at).token;
    let is = |at: usize, words: &str| words.split(' ').any(|word| is_word(token(at), word));
    let is_dotted = matches!(token(2), Token::Period | Token::Colon);
    let is_external = matches!(token(2), Token::Word(name)
        if matches!(catalog.definition(&name.value), Some(Definition::External(_))));
    Some(match token(0) {
        Token::Word(word) if word.quote_style == Some(INTERNAL) && word.value == SHOW_FUNCTIONS => Form::ShowFunctions,
        _ if is(0, "add") => Form::Add,
        _ if is(0, "msck") => Form::Repair,
        _ if is(0, "load") && is(1, "data") => Form::Load,
        _ if is(0, "set") && is_dotted => Form::Set,
        _ if is(0, "reset") && is_dotted => Form::Reset,
        _ if is(0, "insert") && (is(1, "overwrite") || is(1, "into") && is_external) => Form::Insert,
        _ if is(0, "create") => {
            let kind = (1..).find(|&at| !is(at, "or replace temp temporary"))?;
            let name = kind + if is(kind + 1, "if") && is(kind + 2, "not") { 4 } else { 1 };
            let (mut after, mut depth, mut has_comment) = (name + 1, 0, false);
            while *token(after) != Token::EOF && (depth > 0 || after == name + 1 && *token(after) == Token::LParen) {
                depth += i32::from(*token(after) == Token::LParen) - i32::from(*token(after) == Token::RParen);
                has_comment |= is(after, "comment") && matches!(token(after + 1), Token::SingleQuotedString(_));
                after += 1;
            }
            let has_clause = is(after, "comment partitioned clustered row stored using location tblproperties");
            (is(kind, "external") || is(kind, "table") && (has_clause || has_comment)).then_some(Form::CreateTable)?
        }
        _ => return None,
    })
}

impl Binder<'_> {
    pub fn hive_statement(self, form: Form, parser: &mut Parser) -> Result<Statement> {
        let place = parser.next_token().span.start;
        match form {
            Form::Add => add_file(parser),
            Form::CreateTable => self.create_hive_table(parser),
            Form::Insert => self.hive_insert(parser),
            Form::Load => Err(Error::unsupported("LOAD DATA")
                .with_hint("read the files where they are, with CREATE EXTERNAL TABLE … LOCATION")),
            Form::Repair => self.repair(parser),
            Form::Set | Form::Reset => self.dotted_setting(parser, matches!(form, Form::Reset)),
            Form::ShowFunctions => self.show_functions(parser),
        }
        .map_err(|error| if error.kind() == ErrorKind::Io { error } else { error.near(place) })
    }

    /// Each statement finds a table's partitions anew, so none is ever missing.
    fn repair(&self, parser: &mut Parser) -> Result<Statement> {
        if !take_words(parser, "repair table") {
            return Err(refuse_next(parser, "MSCK"));
        }
        let name = table_name(parser)?;
        self.catalog.definition(&name.value).ok_or_else(|| self.no_table(&name))?;
        expect_end(parser).map(|()| Statement::Nothing)
    }

    /// `[LIKE] 'pattern'` may follow, in which `*` is anything and `|` parts the choices.
    fn show_functions(mut self, parser: &mut Parser) -> Result<Statement> {
        let has_pattern = take_word(parser, "like") || parser.peek_token_ref().token != Token::EOF;
        // `SHOW t` describes a table.
        if !has_pattern && self.catalog.definition("functions").is_some() {
            let bound = self.query(&*last_query(&mut dialect::parser(tokenize("DESCRIBE functions")?))?)?;
            return Ok(Statement::Query(self.finish(bound)));
        }
        let pattern = if has_pattern { string(parser)?.to_lowercase().replace('%', "*") } else { "*".into() };
        expect_end(parser)?;
        let choices: Vec<_> = pattern.split('|').filter_map(|choice| glob::Pattern::new(choice.trim()).ok()).collect();
        let all = expr::functions().chain(aggregate::functions()).chain(aggregate::window_functions());
        let names = all.flat_map(|function| [&function.name].into_iter().chain(function.aliases));
        let names = names.filter(|name| !name.contains(' ') && choices.iter().any(|choice| choice.matches(name)));
        let rows = BTreeSet::from_iter(names).into_iter().map(|name| vec![text(name)]).collect();
        let field = self.fresh_field("function", TEXT);
        let plan = Plan::Values { columns: vec![field.column()], rows };
        Ok(Statement::Query(self.finish(Bound { plan, fields: vec![field] })))
    }
}

/// From just after `ADD`.
fn add_file(parser: &mut Parser) -> Result<Statement> {
    if !take_word(parser, "file") && !take_word(parser, "files") {
        return Err(refuse_next(parser, "ADD").with_hint("ADD FILE adds a script, or a file that one reads"));
    }
    let first = parser.peek_token();
    let path = if matches!(&first.token, Token::SingleQuotedString(_)) || first.to_string().starts_with('"') {
        string(parser)?
    } else {
        // The tokens of a bare path touch, and are spelled as they were written.
        let mut path = String::new();
        let is_next = |parser: &Parser, path: &str| {
            let next = parser.peek_token_ref();
            next.token != Token::EOF && next.span.start.column == first.span.start.column + path.chars().count() as u64
        };
        while is_next(parser, &path) {
            path += &parser.next_token().to_string();
        }
        path
    };
    expect_end(parser).map_err(|error| error.with_hint("add one file in each statement, with its path in quotes"))?;
    let path = Path::new(path.strip_prefix("file://").unwrap_or(&path));
    let whole = path.canonicalize().map_err(|cause| Error::io(format_args!("add '{}'", path.display()), &cause))?;
    match path.file_name().and_then(|name| name.to_str()).filter(|_| whole.is_file()) {
        Some(name) => Ok(Statement::AddFile(AddedFile { name: name.into(), content: FileContent::Here(whole) })),
        None => {
            Err(Error::invalid(format!("'{}' is not a file", path.display())).with_hint("add each file of a folder"))
        }
    }
}
