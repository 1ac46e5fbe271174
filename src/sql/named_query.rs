//! What `WITH` has named, and how its readers share it.

use std::collections::HashMap;
use std::sync::Arc;

use super::scope::Field;
use crate::expr::Expr;
use crate::plan::{Plan, SharedPlan};

pub struct NamedQuery {
    pub name: String,
    /// `None` inside its own definition, under `RECURSIVE`.
    pub body: Option<Body>,
}

pub struct Body {
    pub plan: Arc<SharedPlan>,
    pub fields: Vec<Field>,
    /// Whether each reader gets its own plan.
    pub is_copied: bool,
}

/// Puts each shared plan that has one reader in that reader's place, where rewrites can see into it.
pub fn inline_single_uses(root: &mut Plan) {
    let mut shared = HashMap::new();
    count_readers(root, &mut shared);
    inline(root, &mut shared);
}

/// By a plan's address: its readers, itself (so that the address stays its own), and what replaces it.
type Shared = HashMap<*const SharedPlan, (usize, Arc<SharedPlan>, Option<Arc<SharedPlan>>)>;

fn count_readers(node: &Plan, shared: &mut Shared) {
    if let Plan::Shared { plan, .. } = node {
        let (readers, ..) = shared.entry(Arc::as_ptr(plan)).or_insert_with(|| (0, plan.clone(), None));
        *readers += 1;
        if *readers == 1 {
            count_readers(plan, shared);
        }
    }
    node.inputs().into_iter().for_each(|input| count_readers(input, shared));
}

fn inline(node: &mut Plan, shared: &mut Shared) {
    let Plan::Shared { plan, columns } = node else {
        return node.inputs_mut().into_iter().for_each(|input| inline(input, shared));
    };
    let address = Arc::as_ptr(plan);
    let (readers, _, replacement) = shared[&address].clone();
    if let Some(replacement) = replacement {
        return *plan = replacement;
    }
    let mut body = Plan::clone(plan);
    inline(&mut body, shared);
    if readers == 1 {
        let emitted = body.columns();
        *node = body.project(
            columns.iter().map(|&(id, at)| (id, Expr::Column(emitted[at].0, emitted[at].1.clone()))).collect(),
        );
    } else {
        *plan = SharedPlan::new(body);
        shared.entry(address).and_modify(|entry| entry.2 = Some(plan.clone()));
    }
}
