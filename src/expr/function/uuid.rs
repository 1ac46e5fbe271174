//! UUIDs, which are text.

use std::fmt::Write;

use super::builtin::{Builtin, Call, function};
use super::general::next_random;
use crate::error::{Error, Result};
use crate::expr::tree::Expr;

/// Where the version's digit is.
const VERSION_AT: usize = 14;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("uuid() -> VARCHAR").aliases(&["gen_random_uuid", "uuidv4"])
        .about("A version 4 UUID, from the same source as `random()`, so not for secrets.", "length(uuid())", "36")
        .volatile().runs(|args| args.write(&mut |_, out| write_new(next_random(), 4, out))),
    function("uuidv7() -> VARCHAR").about("A version 7 UUID, which begins with the time in milliseconds.", "uuid_extract_version(uuidv7())", "7")
        .volatile().runs(|args| {
            let millis = jiff::Timestamp::now().as_millisecond() as u64;
            args.write(&mut |_, out| write_new(millis << 16 | next_random() & 0xffff, 7, out))
        }),
    function("uuid_extract_version(uuid VARCHAR) -> UINTEGER").about("The UUID's version.", "uuid_extract_version(uuid())", "4")
        .binds(bind_uuid).runs(|args| {
            let uuids = args.bytes(0);
            args.map_or_null(|row| char::from(uuids(row)[VERSION_AT]).to_digit(16))
        }),
    function("uuid_extract_timestamp(uuid VARCHAR) -> TIMESTAMPTZ")
        .about("When a version 7 UUID was made.", "uuid_extract_timestamp('00000000-03e8-7000-8000-000000000000')", "1970-01-01 00:00:01+00")
        .binds(bind_uuid).tries(|args| args.try_map(|row| match args.texts(0).at(row) {
            uuid if uuid.as_bytes()[VERSION_AT] == b'7' => {
                Ok(i64::from_str_radix(&uuid[..VERSION_AT].replace('-', ""), 16).ok().map(|millis| 1000 * millis))
            }
            _ => Err(Error::data(format!("{} has no time, since its version is not 7", args.show(0, row)))),
        })),
];

/// Leaves the argument checked, and in its usual spelling.
fn bind_uuid(call: Call) -> Result<Expr> {
    Call { args: vec![(call.call)("as uuid", call.args)?], ..call }.finish()
}

fn write_new(high: u64, version: u64, out: &mut String) {
    let _ = write!(out, "{:016x}{:016x}", high & !0xf000 | version << 12, next_random() >> 2 | 1 << 63);
    [20, 16, 12, 8].into_iter().for_each(|at| out.insert(at, '-'));
}
