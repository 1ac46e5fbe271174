//! The items of a `SELECT`, and the forms that stand for many: `*` and `unnest` of a struct.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind as Qualifier};

use super::binder::Binder;
use super::deferred::Deferred;
use super::literal::text;
use super::location::{Locate, Located, refuse};
use super::scope::{self, Field};
use super::{columns, syntax, title};
use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};

impl Binder<'_> {
    pub fn items(&mut self, written: &[SelectItem]) -> Result<Vec<Field>> {
        let mut items = Vec::new();
        for item in written {
            match item {
                SelectItem::UnnamedExpr(value) => items.extend(self.item(value, None, items.len())?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    let fields = self.item(expr, Some(alias), items.len())?;
                    self.frame().aliases.extend(fields.iter().cloned());
                    items.extend(fields);
                }
                SelectItem::Wildcard(options) => items.extend(self.star(None, options)?),
                SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), options) => {
                    items.extend(self.star(Some(name), options)?)
                }
                SelectItem::QualifiedWildcard(Qualifier::Expr(expr), _) => {
                    return Err(Error::unsupported(".* of an expression").with_hint("use unnest").near(expr));
                }
                SelectItem::ExprWithAliases { expr, aliases } => {
                    let refusal = || Error::invalid("only explode and its kin take a list of names").near(expr);
                    let fields = self.generator_item(expr, aliases)?.ok_or_else(refusal)?;
                    self.frame().aliases.extend(fields.iter().cloned());
                    items.extend(fields);
                }
            }
        }
        if items.is_empty() {
            return Err(Error::invalid("the SELECT is left with no columns"));
        }
        Ok(items.into_iter().map(|item| Field::new(item.name, item.expr)).collect())
    }

    /// `before` counts the items before it.
    fn item(&mut self, written: &ast::Expr, alias: Option<&Ident>, before: usize) -> Result<Vec<Field>> {
        let name = |binder: &mut Self| alias.map_or_else(|| binder.title(written), |alias| alias.value.clone());
        if let ast::Expr::Function(call) = written
            && syntax::name_of(call)? == "unnest"
        {
            let (value, depth) = self.unnest(call).near(written)?;
            return if depth > 0 { members(value, depth) } else { Ok(vec![Field::new(name(self), value)]) };
        }
        if let Some(fields) = self.generator_item(written, alias.map_or(&[], std::slice::from_ref))? {
            return Ok(fields);
        }
        let mut fields = Vec::new();
        for (column, value) in self.for_each_expansion(|binder| binder.expr(written))? {
            let name = match (column, alias) {
                (Some(column), Some(alias)) => column.fill(&alias.value)?,
                (Some(column), None) => column.name,
                (None, _) => name(self),
            };
            let is_it = |key: &ast::Expr| match key {
                ast::Expr::Identifier(key) => key.value.eq_ignore_ascii_case(&name),
                ast::Expr::Value(key) if let ast::Value::Number(digits, _) = &key.value => {
                    digits.parse() == Ok(before + 1)
                }
                _ => key == written,
            };
            let is_column = value.is_volatile() || value.is_constant() && self.frame().partial_keys.iter().any(is_it);
            fields.push(Field::new(name, if is_column { self.as_column(value) } else { value }));
        }
        Ok(fields)
    }

    /// What a result calls an item with no alias. A column is spelled as its table spells it.
    fn title(&mut self, written: &ast::Expr) -> String {
        let (table, name) = match written {
            ast::Expr::Nested(inner) => return self.title(inner),
            ast::Expr::Identifier(name) if name.quote_style == Some(super::token_tree::INTERNAL) => {
                let at = name.value.parse::<usize>().unwrap_or(1) - 1;
                return self
                    .frame()
                    .fields
                    .iter()
                    .filter(|field| !field.needs_table)
                    .nth(at)
                    .map_or(String::new(), |field| field.name.clone());
            }
            ast::Expr::Identifier(name) => (None, name),
            ast::Expr::CompoundIdentifier(path) => (path.iter().nth_back(1), &path[path.len() - 1]),
            _ => return title::of(written),
        };
        let field = self.frame().fields.iter().find(|field| field.is_named(table, &name.value));
        field
            .filter(|field| field.name.eq_ignore_ascii_case(&name.value))
            .map_or(&name.value, |field| &field.name)
            .clone()
    }

    /// The items of a list, or with `recursive`, of its lists too. The number is how many levels of
    /// structs are still to be opened.
    pub fn unnest(&mut self, call: &ast::Function) -> Result<(Expr, usize)> {
        let (positional, named) = syntax::arguments(call)?;
        let [list] = positional[..] else { return Err(Error::invalid("unnest takes one list or struct")) };
        let mut depth = 1;
        for (name, value) in named {
            depth = match (name.value.to_ascii_lowercase().as_str(), self.constant(value, "an option")?.value) {
                ("recursive", Value::Boolean(true)) => usize::MAX,
                ("recursive", Value::Boolean(false)) => 1,
                ("max_depth", Value::Integer(depth @ 1..=1000)) => depth as usize,
                _ => {
                    return Err(
                        Error::invalid("unnest takes recursive := true, or max_depth := a positive number").near(name)
                    );
                }
            };
        }
        let mut value = self.expr(list)?;
        if !types::is_struct(&value.data_type()) {
            loop {
                value = self.items_here(value)?;
                depth -= 1;
                if depth == 0 || !matches!(value.data_type(), DataType::List(_)) {
                    break;
                }
            }
        }
        let is_struct = types::is_struct(&value.data_type());
        Ok((value, if is_struct { depth } else { 0 }))
    }

    /// As [`Self::items_of`], if the clause can repeat its rows.
    pub fn items_here(&mut self, list: Expr) -> Result<Expr> {
        let clause = self.frame().clause;
        if clause.unnest { self.items_of(list) } else { Err(clause.refuse("unnest")) }
    }

    /// One row for each item.
    pub fn items_of(&mut self, list: Expr) -> Result<Expr> {
        let list =
            if list.data_type().is_null() { expr::cast(list, &types::list(DataType::Null), false)? } else { list };
        let DataType::List(item) = list.data_type() else {
            return Err(Error::invalid(format!("expected a list, not a {}", types::name(&list.data_type()))));
        };
        let same =
            self.frame().pending.iter().find(|(_, known)| matches!(known, Deferred::Unnest(known) if *known == list));
        let id = same.map(|(id, _)| id).unwrap_or_else(|| self.names.fresh("unnest"));
        Ok(self.defer(id, item.data_type().clone(), Deferred::Unnest(list)))
    }

    pub fn star(&mut self, of: Option<&ObjectName>, options: &ast::WildcardAdditionalOptions) -> Result<Vec<Field>> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        let place = wildcard_token.0.span.start;
        refuse([(opt_except.is_some(), "* EXCEPT"), (opt_alias.is_some(), "* AS")]).near(place)?;
        let mut fields = self.all_columns(of).near(place)?;
        let excluded = match opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ast::ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        for path in excluded {
            let mut parts = path.0.iter().rev().filter_map(ast::ObjectNamePart::as_ident);
            let (Some(name), table) = (parts.next(), parts.next()) else { continue };
            let is_it = |field: &Field| field.is_named(table, &name.value);
            if !fields.iter().any(is_it) {
                return Err(scope::no_column(name, &fields));
            }
            fields.retain(|field| !is_it(field));
        }
        if let Some(ilike) = opt_ilike {
            fields =
                columns::passing(fields, |name| expr::call("ilike", vec![name, text(&ilike.pattern)])).near(place)?;
        }
        for item in opt_replace.iter().flat_map(|replace| &replace.items) {
            let at = scope::require(&fields, &item.column_name)?;
            let value = self.expr(&item.expr)?;
            fields[at].expr = self.reusable(value)?;
        }
        let renamed = match opt_rename {
            Some(ast::RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
            Some(ast::RenameSelectItem::Multiple(pairs)) => pairs,
            None => &[],
        };
        let positions = renamed.iter().map(|pair| renamed_column(&fields, &pair.ident)).collect::<Result<Vec<_>>>()?;
        positions.into_iter().zip(renamed).for_each(|(at, pair)| fields[at].name.clone_from(&pair.alias.value));
        self.spend(fields.len())?;
        let uses = &mut self.frame().uses;
        fields.iter().for_each(|field| field.expr.for_each_column(&mut |id| _ = uses.entry(id).or_insert(place)));
        Ok(fields)
    }

    /// Those of `FROM`, of one of its tables, or of a struct.
    pub fn all_columns(&mut self, of: Option<&ObjectName>) -> Result<Vec<Field>> {
        let fields = &self.frame().fields;
        let Some(of) = of else {
            let all: Vec<_> = fields.iter().filter(|field| !field.needs_table && !field.is_virtual).cloned().collect();
            return if all.is_empty() { Err(Error::invalid("* needs a FROM")) } else { Ok(all) };
        };
        if let Ok(table) = syntax::simple_name(of) {
            let own = fields.iter().filter(|field| field.is_of(&table.value) && !field.is_virtual);
            let own: Vec<_> = own.map(|field| Field { needs_table: false, ..field.clone() }).collect();
            if !own.is_empty() {
                return Ok(own);
            }
        }
        let path: Vec<_> = of.0.iter().filter_map(ast::ObjectNamePart::as_ident).cloned().collect();
        match self.named_value(&path) {
            Ok(value) if types::is_struct(&value.data_type()) => members(value, 1),
            _ => Err(self.no_table_in_from(&path[0]).near(of.location())),
        }
    }
}

/// Where the column is that `RENAME` names, which [`super::shorthand`] may have joined to its table's name.
fn renamed_column(fields: &[Field], written: &Ident) -> Result<usize> {
    let Some((table, name)) = written.value.split_once(super::shorthand::QUALIFIER) else {
        return scope::require(fields, written);
    };
    let name = Ident::with_span(written.span, name);
    scope::find(fields, Some(&Ident::new(table)), &name)?.ok_or_else(|| scope::no_column(&name, fields))
}

/// A struct's members, and theirs in turn, to this depth.
pub fn members(value: Expr, depth: usize) -> Result<Vec<Field>> {
    let parts = types::fields(&value.data_type());
    let mut fields = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        let (name, member) = match part.name().as_str() {
            "" => (
                format!("element{}", at + 1),
                expr::call("struct_extract", vec![value.clone(), crate::plan::bigint(at as i128 + 1)])?,
            ),
            name => (name.into(), scope::field_of(value.clone(), &Ident::new(name))?),
        };
        match part.data_type() {
            inner if types::is_struct(inner) && depth > 1 => fields.extend(members(member, depth - 1)?),
            _ => fields.push(Field::new(name, member)),
        }
    }
    Ok(fields)
}
