//! `SET`, `RESET` and `PRAGMA`, variables, and DuckDB's statements about extensions.

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::*;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::Binder;
use super::location::Locate;
use super::parser::{expect_end, take_word};
use super::statement::Statement;
use crate::error::{Error, Result};
use crate::settings::Settings;

const TIME_ZONE: &str = "TimeZone";

/// DuckDB's pragmas without a value that change no result.
const IDLE_PRAGMAS: &str = "enable_progress_bar disable_progress_bar enable_print_progress_bar \
    disable_print_progress_bar enable_object_cache disable_object_cache enable_optimizer disable_optimizer \
    enable_verification disable_verification verify_parallelism disable_verify_parallelism disable_profiling \
    disable_profile enable_checkpoint_on_shutdown disable_checkpoint_on_shutdown force_checkpoint";

/// DuckDB's extensions whose everyday work is built in.
const BUILT_IN_EXTENSIONS: [&str; 8] =
    ["parquet", "json", "icu", "httpfs", "s3", "aws", "core_functions", "autocomplete"];

impl Binder<'_> {
    pub(super) fn set(&mut self, parser: &mut Parser) -> Result<Statement> {
        if take_word(parser, "variable") {
            return self.set_variable(parser);
        }
        let name = setting_name(parser)?;
        if !parser.parse_keyword(TO) && !parser.consume_token(&Token::Eq) && name.value != TIME_ZONE {
            parser.expect_token(&Token::Eq)?;
        }
        if parser.parse_one_of_keywords(&[DEFAULT, LOCAL]).is_some() {
            return expect_end(parser).map(|()| Statement::Reset { name: name.value });
        }
        let written = parser.parse_expr()?;
        let mut value = crate::expr::format::scalar(&self.option_value(&written)?);
        // A size with no quotes, such as 2GB, is a number and then a word.
        if let Token::Word(unit) = parser.peek_token().token {
            parser.advance_token();
            value += &unit.value;
        }
        expect_end(parser)?;
        Settings::clone(&self.context.settings).set(&name.value, &value).near(&written)?;
        Ok(Statement::Set { name: name.value, value })
    }

    pub(super) fn reset(&self, parser: &mut Parser) -> Result<Statement> {
        let statement = match take_word(parser, "variable") {
            true => Statement::SetVariable { name: parser.parse_identifier()?.value, query: None },
            false => Statement::Reset { name: setting_name(parser)?.value },
        };
        expect_end(parser).map(|()| statement)
    }

    pub(super) fn pragma(&mut self, parser: &mut Parser) -> Result<Statement> {
        if !matches!(parser.peek_nth_token_ref(1).token, Token::EOF | Token::LParen | Token::Period) {
            return self.set(parser);
        }
        let name = parser.parse_identifier()?;
        if !IDLE_PRAGMAS.split(' ').any(|idle| idle.eq_ignore_ascii_case(&name.value)) {
            let hint = "SHOW TABLES, DESCRIBE, EXPLAIN ANALYZE and --profile show what most pragmas do";
            return Err(Error::unsupported(format!("PRAGMA {name}")).with_hint(hint).near(&name));
        }
        expect_end(parser).map(|()| Statement::Nothing)
    }

    fn set_variable(&mut self, parser: &mut Parser) -> Result<Statement> {
        let name = parser.parse_identifier()?.value;
        if !parser.parse_keyword(TO) {
            parser.expect_token(&Token::Eq)?;
        }
        let written = parser.parse_expr()?;
        expect_end(parser)?;
        let row = match self.one_row("SET VARIABLE", |binder| Ok(vec![binder.expr(&written)?])) {
            Err(reason) if reason.is_unchecked() => return Ok(Statement::UncheckedVariable { name, reason }),
            row => row?,
        };
        Ok(Statement::SetVariable { name, query: Some(self.finish(row)) })
    }
}

fn setting_name(parser: &mut Parser) -> Result<Ident> {
    // A session is all that there is.
    let _ = parser.parse_one_of_keywords(&[SESSION, GLOBAL]);
    let name = if parser.parse_keywords(&[TIME, ZONE]) { Ident::new(TIME_ZONE) } else { parser.parse_identifier()? };
    crate::settings::check_name(&name.value).near(&name).map(|()| name)
}

/// From just after `INSTALL`, `LOAD` or the `FORCE` before the first.
pub fn extension(parser: &mut Parser) -> Result<Statement> {
    let _ = parser.parse_keyword(INSTALL);
    let name = parser.parse_identifier()?;
    if !BUILT_IN_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(&name.value)) {
        let hint = "mrsql has no extensions: Parquet, JSON, time zones and S3 are built in";
        return Err(Error::unsupported(format!("the extension {name}")).with_hint(hint).near(&name));
    }
    expect_end(parser).map(|()| Statement::Nothing)
}
