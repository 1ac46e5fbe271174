//! Macros: an expression or a query with parameters, which each call binds anew.
//!
//! A call binds its arguments where it stands, and then the body, in which a parameter's name gives its argument.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::*;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound, Clause, MacroCall};
use super::cast::convert;
use super::catalog::{Catalog, Macro, MacroForm, MacroParameter};
use super::location::Locate;
use super::parser::{Kept, expect_end, table_name};
use super::scope::Field;
use super::statement::Statement;
use super::syntax::Arguments;
use super::token_tree::{INTERNAL, Tree, fill, starts_with};
use crate::data::type_names;
use crate::error::{Error, Obstacle, Result};
use crate::expr::Expr;
use crate::plan;

/// Puts each body of a `CREATE MACRO` in parentheses, so that it is rewritten as an expression or a query by itself.
pub fn group_bodies(mut statement: Vec<Tree>) -> Vec<Tree> {
    let kind = statement.iter().position(|tree| !tree.is("create or replace temp temporary"));
    if !starts_with(&statement, &["create"]) || !kind.is_some_and(|at| statement[at].is("macro function")) {
        return statement;
    }
    let opens_form = |at: usize| starts_with(&statement[at..], &["(", "as"]);
    let Some(first) = (0..statement.len()).find(|&at| opens_form(at)) else { return statement };
    let others = (first + 2..statement.len()).filter(|&at| statement[at - 1].is(",") && opens_form(at));
    let starts: Vec<_> = std::iter::once(first).chain(others).collect();
    let forms: Vec<_> = starts.iter().rev().map(|&start| statement.split_off(start)).collect();
    for (later, mut form) in forms.into_iter().enumerate().rev() {
        let (comma, span) = (if later > 0 { form.pop() } else { None }, form[1].token.span);
        let mut body = form.split_off(2);
        let is_table = starts_with(&body, &["table"]);
        body.drain(..usize::from(is_table));
        statement.extend(form);
        statement.extend(fill(if is_table { "[table ( ? )" } else { "( ? )" }, span, [body]));
        statement.extend(comma);
    }
    statement
}

/// From just after `DROP MACRO`.
pub fn drop(catalog: &Catalog, parser: &mut Parser) -> Result<Statement> {
    let says_table = parser.parse_keyword(TABLE);
    let if_present = parser.parse_keywords(&[IF, EXISTS]);
    let name = table_name(parser)?;
    expect_end(parser)?;
    match [says_table, true].into_iter().find(|&is_table| catalog.named_macro(&name.value, is_table).is_some()) {
        Some(is_table) => Ok(Statement::SetMacro { name: name.value, is_table, defined: None }),
        None if if_present => Ok(Statement::Nothing),
        None => Err(Error::invalid(format!("there is no macro named {name}")).near(&name)),
    }
}

impl Binder<'_> {
    /// From just after `CREATE MACRO`.
    pub(super) fn create_macro(mut self, parser: &mut Parser, replaces: bool) -> Result<Statement> {
        let if_absent = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let name = table_name(parser)?;
        let (mut forms, mut kind) = (Vec::new(), None);
        while forms.is_empty() || parser.consume_token(&Token::Comma) {
            let parameters = self.parameters(parser)?;
            parser.expect_keyword_is(AS)?;
            let is_table = parser.consume_token(&Token::make_word("table", Some(INTERNAL)));
            if *kind.get_or_insert(is_table) != is_table {
                return Err(Error::invalid("the forms of a macro must all be tables, or all be values").near(&name));
            }
            let body = if is_table {
                Kept::parse(parser, Parser::parse_query)?.1
            } else {
                let (written, body) = Kept::parse(parser, Parser::parse_expr)?;
                self.check_names(&written, &parameters)?;
                body
            };
            forms.push(MacroForm { parameters, body });
        }
        expect_end(parser)?;
        let is_table = kind == Some(true);
        match self.catalog.named_macro(&name.value, is_table) {
            Some(_) if if_absent => Ok(Statement::Nothing),
            Some(_) if !replaces => Err(Error::invalid(format!("there is a macro named {name} already"))
                .with_hint("use CREATE OR REPLACE, or DROP it first")
                .near(&name)),
            _ => Ok(Statement::SetMacro { name: name.value, is_table, defined: Some(forms.into()) }),
        }
    }

    /// `(name [type] [:= constant], …)`.
    fn parameters(&mut self, parser: &mut Parser) -> Result<Vec<MacroParameter>> {
        let mut parameters = Vec::<MacroParameter>::new();
        parser.expect_token(&Token::LParen)?;
        while !parser.consume_token(&Token::RParen) {
            let name = parser.parse_identifier()?;
            if parameters.iter().any(|known| known.name.eq_ignore_ascii_case(&name.value)) {
                return Err(Error::invalid(format!("the parameter {name} is declared twice")).near(&name));
            }
            let is_typed = matches!(parser.peek_token_ref().token, Token::Word(_));
            let data_type =
                if is_typed { Some(type_names::bind(&parser.parse_data_type()?).near(&name)?) } else { None };
            let has_default = parser.consume_token(&Token::Assignment) || parser.consume_token(&Token::RArrow);
            let default =
                if has_default { Some(self.constant(&parser.parse_expr()?, "a parameter's default")?) } else { None };
            parameters.push(MacroParameter { name: name.value, data_type, default });
            if parser.peek_token_ref().token != Token::RParen {
                parser.expect_token(&Token::Comma)?;
            }
        }
        Ok(parameters)
    }

    /// Refuses a body that names what is no parameter, since a call would take that from its own query.
    /// Any other fault may be one that real arguments do not have.
    fn check_names(&mut self, body: &ast::Expr, parameters: &[MacroParameter]) -> Result<()> {
        let unknown = |it: &MacroParameter| Field::new(&it.name, plan::null(arrow::datatypes::DataType::Null));
        let args: Vec<_> = parameters.iter().map(unknown).collect();
        match self.in_frame(args.clone(), Clause::full("a macro"), |binder| binder.in_macro(args, |it| it.expr(body))) {
            Err(error) if error.obstacle() == Some(&Obstacle::NoColumn) => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn scalar_macro(
        &mut self,
        name: &str,
        forms: &Macro,
        receiver: Option<Expr>,
        args: Arguments,
    ) -> Result<Expr> {
        let (form, args) = self.macro_form(name, forms, receiver, args, |binder, arg| binder.expr(arg))?;
        self.in_macro(args, |binder| binder.expr(&form.body.expr()?))
    }

    /// The arguments may read the tables before the call. A bare word that is no column is text, as for `query_table`.
    pub(super) fn table_macro(&mut self, name: &str, forms: &Macro, args: Arguments) -> Result<Bound> {
        let bind = |binder: &mut Self, arg: &ast::Expr| match (binder.expr(arg), arg) {
            (Err(_), ast::Expr::Identifier(word)) => Ok(Expr::text(&word.value)),
            (Ok(_), _) if !binder.frame().pending.is_empty() => {
                binder.frame().pending = Default::default();
                binder.value_now(arg, "the arguments of a table macro").map(Expr::Literal)
            }
            (bound, _) => bound,
        };
        let clause = Clause::plain("the arguments of a table macro");
        let ((form, args), _) =
            self.in_frame(vec![], clause, |binder| binder.macro_form(name, forms, None, args, bind))?;
        self.in_macro(args, |binder| binder.query(&*form.body.query()?))
    }

    /// The first form that takes the arguments as they are, or else after casts, and the value of each parameter.
    fn macro_form<'m>(
        &mut self,
        name: &str,
        forms: &'m Macro,
        receiver: Option<Expr>,
        (positional, named): Arguments,
        bind: impl Fn(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<(&'m MacroForm, Vec<Field>)> {
        let mut given: Vec<_> = receiver.map(|value| (None, value)).into_iter().collect();
        for (name, arg) in
            positional.into_iter().map(|arg| (None, arg)).chain(named.into_iter().map(|(name, arg)| (Some(name), arg)))
        {
            given.push((name, bind(self, arg)?));
        }
        let fitting = || forms.iter().filter_map(|form| Some((form, assign(&form.parameters, &given)?)));
        let is_exact = |(form, values): &(&MacroForm, Vec<Expr>)| {
            form.parameters
                .iter()
                .zip(values)
                .all(|(it, value)| it.data_type.as_ref().is_none_or(|to| *to == value.data_type()))
        };
        let Some((form, values)) = fitting().find(is_exact).or_else(|| fitting().next()) else {
            let signature = |form: &MacroForm| {
                let names: Vec<_> = form
                    .parameters
                    .iter()
                    .map(|it| format!("{}{}", it.name, if it.default.is_some() { "?" } else { "" }))
                    .collect();
                format!("{name}({})", names.join(", "))
            };
            let hint = format!("it is {}", forms.iter().map(signature).collect::<Vec<_>>().join(" or "));
            return Err(Error::invalid(format!("the macro {name} does not take these arguments")).with_hint(hint));
        };
        self.spend(form.body.tokens())?;
        let typed = |(it, value): (&MacroParameter, Expr)| {
            Ok(Field::new(&it.name, it.data_type.iter().try_fold(value, convert)?))
        };
        Ok((form, form.parameters.iter().zip(values).map(typed).collect::<Result<_>>()?))
    }

    fn in_macro<T>(&mut self, args: Vec<Field>, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.macro_call, MacroCall { args, outer_lambdas: self.lambdas.len() });
        let bound = bind(self);
        self.macro_call = outer;
        bound
    }
}

/// Each parameter's argument or default, if every argument has a parameter of its own and none is left without a value.
fn assign(parameters: &[MacroParameter], given: &[(Option<&Ident>, Expr)]) -> Option<Vec<Expr>> {
    let mut values = vec![None; parameters.len()];
    for (at, (name, value)) in given.iter().enumerate() {
        let at =
            name.map_or(Some(at), |name| parameters.iter().position(|it| it.name.eq_ignore_ascii_case(&name.value)))?;
        if values.get_mut(at)?.replace(value.clone()).is_some() {
            return None;
        }
    }
    values
        .into_iter()
        .zip(parameters)
        .map(|(value, it)| value.or_else(|| it.default.clone().map(Expr::Literal)))
        .collect()
}
