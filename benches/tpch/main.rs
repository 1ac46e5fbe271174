//! `cargo bench --bench tpch [-- NUMBER…]` times the TPC-H queries at scale 1, and checks their
//! results against the published answers. The first run writes about 300 MB under `target/tmp`.

mod workload;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use tpchgen::q_and_a::answers_sf1;
use tpchgen::text::TextPool;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> workload::Result<ExitCode> {
    let chosen: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tpch-1");
    let mut session = workload::open(&folder, 1.0, &TextPool::get_or_init_default)?;
    let (mut total_seconds, mut wrong) = (0.0, 0);
    for number in (1..=22).filter(|number| chosen.is_empty() || chosen.contains(number)) {
        let start = Instant::now();
        let mut rows = workload::run(&mut session, number)?;
        let seconds = start.elapsed().as_secs_f64();
        let mut answer = workload::answer_rows(answers_sf1::answer(number as i32).expect("there are 22"));
        allow_for_errata(number, &mut rows, &mut answer);
        let difference = workload::difference(&rows, &answer);
        println!("Q{number:<2} {seconds:6.3} s  {}", difference.as_deref().unwrap_or("right"));
        total_seconds += seconds;
        wrong += usize::from(difference.is_some());
    }
    println!("all {total_seconds:6.3} s  {wrong} wrong");
    Ok(if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Two of the answers in `tpchgen` 4.0 are faulty. On both queries DuckDB 2.0.1 gives mrsql's rows.
fn allow_for_errata(number: usize, rows: &mut [Vec<String>], answer: &mut [Vec<&str>]) {
    match number {
        // Its part keys have lost their last two digits: 129760 is 1297. The tests compare whole keys.
        11 => {
            for key in rows.iter_mut().map(|row| &mut row[0]) {
                key.truncate(key.len().saturating_sub(2));
            }
        }
        // It has 348406.02, but the exact sum is 2438842.38, and the query divides that by 7.
        17 => answer[0][0] = "348406.05",
        _ => {}
    }
}
