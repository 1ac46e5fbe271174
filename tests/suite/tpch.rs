//! The 22 TPC-H queries at scale 0.02. DuckDB 2.0.1 gave the answers in `tests/tpch`, on the same tables.

#[path = "../../benches/tpch/workload.rs"]
mod workload;

use std::sync::LazyLock;

use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;

use crate::support::{Scratch, project};

/// The standard pool of comments is 300 MiB, which would take longer to make than the test to run.
static TEXT: LazyLock<TextPool> = LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));

#[test]
fn all_queries_give_their_answers_in_memory_and_spilling() {
    let folder = Scratch::new();
    let mut session = workload::open(&folder.path(""), 0.02, &|| &TEXT).unwrap();
    for limit in ["1GiB", "2MiB"] {
        session.set("memory_limit", limit).unwrap();
        for number in 1..=22 {
            let answer = std::fs::read_to_string(project(&format!("tests/tpch/q{number:02}.txt"))).unwrap();
            let rows = workload::run(&mut session, number).unwrap_or_else(|error| panic!("Q{number}: {error}"));
            assert_eq!(workload::difference(&rows, &workload::answer_rows(&answer)), None, "Q{number} in {limit}");
        }
    }
}
