//! The step that runs a user's code: a script, a mapper or a reducer.

mod code;
mod lines;
mod process;
mod script;

use std::sync::Mutex;

use self::code::{Mapping, Reducing};
use self::script::ScriptStep;
use crate::context::Context;
use crate::data::Operator;
use crate::error::Result;
use crate::job::TransformStep;
use crate::plan::{Code, Mapper, Reducer, Transform};

/// What all workers share of the step.
pub enum Transformer<'a> {
    Script(Box<ScriptStep<'a>>),
    Map(&'a Transform, &'a dyn Mapper),
    /// With the positions of its keys, and what a worker locks to load a large group.
    Reduce(&'a Transform, &'a dyn Reducer, &'a [usize], Mutex<()>),
}

impl<'a> Transformer<'a> {
    pub fn new(step: &'a TransformStep, context: &Context) -> Result<Self> {
        let transform = &*step.transform;
        Ok(match &transform.code {
            Code::Script(command) => Self::Script(Box::new(ScriptStep::new(step, command, context)?)),
            Code::Map(mapper) => Self::Map(transform, &*mapper.code),
            Code::Reduce { reducer, keys, .. } => Self::Reduce(transform, &*reducer.code, keys, Mutex::default()),
        })
    }

    pub fn operator<'s>(&'s self, context: &'s Context) -> Result<Box<dyn Operator + 's>> {
        Ok(match self {
            Self::Script(script) => script.operator(context)?,
            Self::Map(transform, mapper) => Box::new(Mapping::new(transform, *mapper, context)),
            Self::Reduce(transform, reducer, keys, turn) => {
                Box::new(Reducing::new(transform, *reducer, keys, turn, context))
            }
        })
    }
}
