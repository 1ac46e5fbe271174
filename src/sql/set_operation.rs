//! `UNION`, `INTERSECT` and `EXCEPT`, as unions, groupings and joins.

use arrow::datatypes::DataType;
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, Bound};
use super::cast;
use super::location::Locate;
use super::scope::{Field, make_names_unique, position_of};
use crate::aggregate::{AggregateCall, AggregateFunction};
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr};
use crate::plan::{self, JoinKind, Plan};

impl Binder<'_> {
    /// A chain leans left, and may be long, so it is bound by a loop. A run of equal unions is one node.
    pub fn set_operations(&mut self, mut first: &SetExpr) -> Result<Bound> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            steps.push((*op, *set_quantifier, &**right));
            first = left;
        }
        steps.reverse();
        let mut result = self.body(first)?;
        for run in steps.chunk_by(|a, b| a.0 == SetOperator::Union && (a.0, a.1) == (b.0, b.1)) {
            use SetQuantifier::*;
            let (op, quantifier, place) = run[0];
            self.count_join().near(place)?;
            let (keeps_all, by_name) =
                (matches!(quantifier, All | AllByName), matches!(quantifier, ByName | AllByName | DistinctByName));
            let mut sides = vec![result];
            for (.., body) in run {
                let side = self.body(body)?;
                let (wanted, given) = (sides[0].fields.len(), side.fields.len());
                if !by_name && wanted != given {
                    let message = format!("this side of {op} has {given} columns, but the first has {wanted}");
                    return Err(Error::invalid(message).near(body));
                }
                sides.push(side);
            }
            let mut sides = self.align(sides, by_name).near(place)?;
            result = match op {
                SetOperator::Union => {
                    let fields = sides[0].fields.iter().map(|field| self.field_like(field));
                    let fields: Vec<_> = fields.collect();
                    let columns = fields.iter().map(Field::column).collect();
                    Bound {
                        plan: Plan::Union { inputs: sides.into_iter().map(|side| side.plan).collect(), columns },
                        fields,
                    }
                }
                _ if by_name => return Err(Error::unsupported(format!("{op} BY NAME")).near(place)),
                _ => {
                    let kind = if op == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
                    self.match_rows(sides.remove(0), sides.remove(0), kind, keeps_all)
                }
            };
            if !keeps_all {
                result = self.without_repeats(result);
            }
        }
        Ok(result)
    }

    pub fn without_repeats(&mut self, Bound { plan, mut fields }: Bound) -> Bound {
        let (mut keys, mut aggregates) = (Vec::new(), Vec::new());
        for field in &mut fields {
            let result = self.field_like(field);
            let (id, original) = (result.column().0, std::mem::replace(field, result));
            if original.collation.is_none() {
                keys.push((id, original.expr));
            } else {
                keys.push((self.names.like(id), expr::own_key(original.value())));
                aggregates.push((id, AggregateCall::new(AggregateFunction::First, vec![original.expr], TEXT)));
            }
        }
        let ids: Vec<_> = fields.iter().map(|field| field.column().0).collect();
        Bound { plan: Plan::Aggregate { input: Box::new(plan), keys, aggregates }.select(&ids), fields }
    }

    /// A fresh column with the name, the type and the collation of another.
    pub fn field_like(&mut self, field: &Field) -> Field {
        Field { collation: field.collation.clone(), ..self.fresh_field(&field.name, field.expr.data_type()) }
    }

    /// Gives all sides the same columns, with the same types.
    fn align(&mut self, mut sides: Vec<Bound>, by_name: bool) -> Result<Vec<Bound>> {
        if by_name {
            let mut all: Vec<Field> = Vec::new();
            for side in &mut sides {
                make_names_unique(&mut side.fields);
                let added: Vec<_> =
                    side.fields.iter().filter(|field| position_of(&all, &field.name).is_none()).collect();
                all.extend(added.into_iter().map(|field| Field::new(&field.name, plan::null(DataType::Null))));
            }
            for side in &mut sides {
                let own = |absent: &Field| {
                    position_of(&side.fields, &absent.name).map_or(absent, |at| &side.fields[at]).clone()
                };
                side.fields = all.iter().map(own).collect();
            }
        }
        for at in 0..sides[0].fields.len() {
            let to = sides.iter().map(|side| side.fields[at].expr.data_type()).try_fold(DataType::Null, |a, b| {
                expr::common_type(&a, &b)
                    .or([&a, &b].iter().any(|side| **side == TEXT || types::is_json(side)).then_some(TEXT))
                    .ok_or_else(|| {
                        let (name, a, b) = (&sides[0].fields[at].name, types::name(&a), types::name(&b));
                        Error::invalid(format!("the column {name} is {a} on one side and {b} on another"))
                            .with_hint("cast one of them")
                    })
            })?;
            let values: Vec<_> = sides.iter().map(|side| side.fields[at].value()).collect();
            let collation = expr::shared_collation(&values)?.filter(|_| to == TEXT);
            for side in &mut sides {
                side.fields[at].collation.clone_from(&collation);
                side.fields[at].expr = cast::convert(side.fields[at].expr.clone(), &to)?;
            }
        }
        Ok(sides.into_iter().map(|side| self.project(side.plan, side.fields)).collect())
    }

    /// With `counts`, the nth copy of a row matches only the other side's nth copy.
    pub fn match_rows(&mut self, left: Bound, right: Bound, kind: JoinKind, counts: bool) -> Bound {
        let fields = left.fields.clone();
        let [(left, left_keys), (right, right_keys)] = [left, right].map(|Bound { mut plan, fields }| {
            let mut keys: Vec<_> = fields.iter().map(|field| expr::own_key(field.value())).collect();
            if counts {
                let number;
                (plan, number) = plan.numbered(keys.clone(), vec![], &mut self.names);
                keys.push(number);
            }
            (plan, keys)
        });
        let same =
            |(left, right)| Expr::Compare { op: Comparison::NotDistinct, left: Box::new(left), right: Box::new(right) };
        self.project(left.join(right, kind, left_keys.into_iter().zip(right_keys).map(same).collect()), fields)
    }
}
