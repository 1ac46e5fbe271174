//! The text of `EXPLAIN`: each stage's phases, and after a run, what they did.

use std::fmt::Write;

use super::{Input, Job, Pipeline, Stage, Work};
use crate::counters::{Profile, StageProfile};
use crate::memory::format_size;

const BAR_WIDTH: u64 = 30;
/// With more reducers than this, the chart shows the first ones and sums the rest up.
const MOST_BARS: usize = 32;

/// The text of `EXPLAIN`, or with a profile, of `EXPLAIN ANALYZE`.
pub fn explain(job: &Job, profile: Option<&Profile>) -> String {
    let mut text = Text { job, out: String::new(), phase: String::new() };
    let last = job.last_shuffle();
    let finish = |text: &mut Text, id: usize| {
        if let Some(profile) = profile {
            profile
                .stages
                .iter()
                .filter(|stage| stage.id == id)
                .for_each(|stage| text.analysis(stage, job.stages.get(id)));
        }
    };
    for (id, stage) in job.stages.iter().enumerate().filter(|(id, stage)| stage.reported_with == *id) {
        text.heading(&format!("Stage {}", job.number(id)));
        match &stage.work {
            Work::Join { map, build } => {
                text.map(map, "left");
                text.map(&job.build(*build).map, "right");
            }
            work => text.map(work.map(), "input"),
        }
        stage.phases.iter().for_each(|(phase, line)| text.line(phase, line));
        if last == Some(id) {
            text.pipeline(&job.output, None, "output");
        }
        finish(&mut text, id);
    }
    if last.is_none() {
        text.heading(&format!("Stage {} (map only)", job.number(job.stages.len())));
        text.map(&job.output, "input");
        finish(&mut text, job.stages.len());
    }
    if let Some(Profile { seconds, peak_memory_bytes, .. }) = profile {
        text.heading(&format!("Total: {seconds:.3} s, peak memory {}", format_size(*peak_memory_bytes)));
    }
    text.out
}

/// `1 reducer`, `2 reducers`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

struct Text<'a> {
    job: &'a Job,
    out: String,
    /// That of the last line, which is not repeated.
    phase: String,
}

impl Text<'_> {
    fn heading(&mut self, heading: &str) {
        self.phase.clear();
        let _ = writeln!(self.out, "{heading}");
    }

    fn line(&mut self, phase: &str, line: &str) {
        let label = if self.phase == phase { "" } else { phase };
        // Names and literals are the user's, and must not break the layout or drive a terminal.
        let line = line.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() });
        let _ = writeln!(self.out, "  {label:<10} {}", line.collect::<String>());
        self.phase = phase.into();
    }

    fn map(&mut self, pipeline: &Pipeline, input: &str) {
        self.pipeline(pipeline, Some(input), "map");
        if self.phase != "map" && input == "input" {
            self.line("map", "pass the rows on");
        }
    }

    /// Writes the pipeline's steps under `phase`, and what it reads under `input`, if that is given.
    fn pipeline(&mut self, pipeline: &Pipeline, input: Option<&str>, phase: &str) {
        let job = self.job;
        let mut read = |line: String| input.into_iter().for_each(|input| self.line(input, &line));
        match &pipeline.input {
            Input::Scan(_, scan) => {
                let name = |at: usize| scan.source.columns()[at].name.clone();
                let columns: Vec<_> = scan.columns.iter().map(|&at| name(at)).collect();
                read(scan.source.describe());
                read(if columns.is_empty() { "no columns".into() } else { format!("columns {}", columns.join(", ")) });
                scan.filter.iter().for_each(|filter| read(format!("rows where {}", filter.to_sql(&name))));
            }
            Input::Values { rows, .. } => read(format!("{} of values", counted(rows.len(), "row"))),
            Input::Stage(id) => match &job.stages[*id] {
                Stage { work: Work::Sort(sort), phases, .. } => {
                    self.pipeline(&sort.map, input, phase);
                    phases.iter().for_each(|(_, keys)| self.line(phase, &format!("sort by {keys}")));
                }
                _ => read(format!("stage {}", job.number(*id))),
            },
            Input::Merge(join) => {
                self.pipeline(&join.left, Some("left"), phase);
                self.pipeline(&join.right, Some("right"), phase);
                self.line(phase, &join.text);
            }
            Input::Fed(_) => read("other tasks' rows".into()),
            Input::Union(pipelines) => {
                read(format!("{}, one after another", counted(pipelines.len(), "input")));
                pipelines.iter().for_each(|pipeline| self.pipeline(pipeline, input, phase));
            }
            Input::Limit { input: limited, offset, limit } => {
                self.pipeline(limited, input, phase);
                let skip = (*offset > 0).then(|| format!("skip {}", counted(*offset as usize, "row")));
                let stop = limit.map(|limit| format!("stop after {}", counted(limit as usize, "row")));
                self.line(phase, &skip.into_iter().chain(stop).collect::<Vec<_>>().join(", and "));
            }
        }
        pipeline.steps.iter().filter(|step| !step.text.is_empty()).for_each(|step| self.line(phase, &step.text));
    }

    fn analysis(&mut self, stage: &StageProfile, planned: Option<&Stage>) {
        let estimate = match planned.map(|planned| &planned.work) {
            Some(Work::Shuffle(exchange)) => Some(("map output", exchange.expected.rows)),
            Some(&Work::Join { build, .. }) => {
                let [left, right] =
                    [self.job.build(build).expected_left.rows, self.job.build(build).expected_right.rows];
                Some(if stage.reducers == 0 {
                    ("right side", right)
                } else {
                    ("both sides", left.saturating_add(right))
                })
            }
            _ => None,
        };
        if let Some((what, rows)) = estimate {
            self.line("rows", &format!("{what}: {rows} estimated, {} counted", stage.counters.map_output_records));
        }
        let reduce = if stage.reducers > 0 { format!(", reduce {:.3} s", stage.reduce_seconds) } else { String::new() };
        self.line("time", &format!("map {:.3} s{reduce}", stage.map_seconds));
        for (name, count) in stage.counters.named() {
            self.line("counters", &format!("{name:<22} {count:>12}"));
        }
        if !stage.boundaries.is_empty() {
            let more = if stage.boundaries.len() > MOST_BARS { " | …" } else { "" };
            self.line(
                "boundaries",
                &format!("{}{more}", stage.boundaries[..stage.boundaries.len().min(MOST_BARS)].join(" | ")),
            );
        }
        let most = stage.partition_rows.iter().copied().max().unwrap_or(0).max(1);
        for (reducer, &rows) in stage.partition_rows.iter().enumerate().take(MOST_BARS) {
            let bar = "█".repeat((rows * BAR_WIDTH).div_ceil(most) as usize);
            self.line("reducers", format!("{reducer:>2} {rows:>12} {bar}").trim_end());
        }
        if let Some(rest) = stage.partition_rows.get(MOST_BARS..).filter(|rest| !rest.is_empty()) {
            let (least, most) = (rest.iter().min().unwrap_or(&0), rest.iter().max().unwrap_or(&0));
            self.line("reducers", &format!("and {} more, of {least} to {most} rows", rest.len()));
        }
    }
}
