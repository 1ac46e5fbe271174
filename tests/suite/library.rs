//! The public API.

use mrsql::arrow::array::{ArrayRef, AsArray, Date32Array, RecordBatch, RecordBatchIterator, new_null_array};
use mrsql::arrow::datatypes::DataType;
use mrsql::{ArrowTypes, EmitRows, ErrorKind, Mapper, Relation, Session, Settings};

use crate::support::{Scratch, rows};

const ENDLESS: &str = "FROM range(1000000000000)";

#[test]
fn a_result_with_no_rows_still_has_its_schema() {
    let mut session = Session::new();
    let mut result = session.query("SELECT 'a' AS s, range AS n FROM range(3) WHERE n < 0").unwrap();
    let schema = result.schema();
    let fields: Vec<_> = schema.fields().iter().map(|field| (field.name().as_str(), field.data_type())).collect();
    assert_eq!(fields, [("s", &DataType::Utf8View), ("n", &DataType::Int64)]);
    assert!(result.next().is_none() && result.profile().is_some());
}

#[test]
fn a_query_gives_only_its_last_statements_rows() {
    let mut session = Session::new();
    assert_eq!(rows(&mut session, "SELECT 1; CREATE VIEW v AS SELECT 2; FROM v;"), ["2"]);
    assert!(session.query("SET threads = 1").unwrap().schema().fields().is_empty());
    assert!(rows(&mut session, "EXPLAIN FROM range(9) ORDER BY 1").iter().any(|line| line.contains("range")));
}

#[test]
fn execute_returns_a_profile_for_each_query() {
    let profiles = Session::new().execute("SET reducers = 4; FROM range(100) CLUSTER BY range; SELECT 1").unwrap();
    assert_eq!(profiles.len(), 2);
    assert_eq!(profiles[0].stages[0].reducers, 4);
    assert_eq!(profiles[0].stages[0].partition_rows.iter().sum::<u64>(), 100);
}

#[test]
fn rows_stream_and_dropping_them_stops_the_query() {
    let mut session = Session::new();
    assert_eq!(session.query(ENDLESS).unwrap().take(3).filter(Result::is_ok).count(), 3);
    assert_eq!(rows(&mut session, "SELECT 1"), ["1"]);
}

#[test]
fn an_error_after_the_first_batch_is_the_last_item() {
    let mut session = Session::new();
    let sql = "SET threads = 1; SELECT CAST(range // 2000 AS TINYINT) FROM range(300000)";
    let items: Vec<_> = session.query(sql).unwrap().collect();
    let (last, earlier) = items.split_last().unwrap();
    assert!(earlier.iter().all(Result::is_ok) && !earlier.is_empty());
    assert_eq!(last.as_ref().unwrap_err().kind(), ErrorKind::Data);
}

#[test]
fn another_thread_can_cancel_one_call() {
    let mut session = Session::new();
    let canceller = session.canceller();
    let result = session.query(ENDLESS).unwrap();
    std::thread::spawn(move || canceller.cancel()).join().unwrap();
    assert_eq!(result.last().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(rows(&mut session, "SELECT 1"), ["1"]);
}

#[test]
fn settings_are_shared_with_sql() {
    let mut settings = Settings::default();
    settings.set("reducers", "5").unwrap();
    let mut session = Session::with_settings(settings);
    session.execute("SET memory_limit = '1GiB'").unwrap();
    assert_eq!(["reducers", "memory_limit"].map(|name| session.settings().get(name).unwrap()), ["5", "1024MiB"]);
    assert_eq!(session.set("reducers", "0").unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_named_table_is_read_anew_by_each_statement() {
    let scratch = Scratch::new();
    let mut session = Session::new();
    session.register_table("t", scratch.path("t.csv").to_str().unwrap());
    session.set_param("least", "2");
    scratch.write("t.csv", "n\n1\n2\n");
    assert_eq!(rows(&mut session, "FROM t WHERE n >= $least"), ["2"]);
    scratch.write("t.csv", "Counts,\nn,s\n3,a\n");
    assert_eq!(rows(&mut session, "FROM t WHERE n >= $least"), ["3,a"]);
    assert_eq!(session.notices().len(), 1);
}

#[test]
fn a_panic_in_registered_code_is_an_error() {
    struct Broken;
    impl mrsql::Partitioner for Broken {
        fn partition(&self, _: &[ArrayRef], _: usize) -> mrsql::Result<Vec<usize>> {
            panic!("broken on purpose")
        }
    }
    let mut session = Session::new();
    session.register_partitioner("broken", Broken);
    let error = session.execute("SET reducers = 2; FROM range(9) DISTRIBUTE BY broken(range)").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(error.message().contains("broken on purpose"));
    assert_eq!(rows(&mut session, "SELECT 1"), ["1"]);
}

#[test]
fn an_aggregate_must_return_one_of_sqls_types() {
    struct PlainText;
    impl mrsql::Aggregate for PlainText {
        type State = ();
        fn result_type(&self, _: &[DataType]) -> mrsql::Result<DataType> {
            Ok(DataType::Utf8)
        }
        fn update(&self, _: &mut [()], _: &[usize], _: &[ArrayRef]) -> mrsql::Result<()> {
            Ok(())
        }
        fn merge(&self, _: &mut (), _: ()) -> mrsql::Result<()> {
            Ok(())
        }
        fn finish(&self, states: Vec<()>, result_type: &DataType) -> mrsql::Result<ArrayRef> {
            Ok(new_null_array(result_type, states.len()))
        }
        fn heap_bytes(&self, _: &()) -> usize {
            0
        }
        fn encode(&self, _: &(), _: &mut Vec<u8>) {}
        fn decode(&self, _: &[u8]) -> mrsql::Result<()> {
            Ok(())
        }
    }
    let mut session = Session::new();
    session.register_aggregate("plain_text", PlainText);
    let error = session.execute("SELECT plain_text(range) FROM range(3)").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("Utf8View"), "{error}");
}

#[test]
fn a_session_can_move_between_threads() {
    let mut session = Session::new();
    let small_stack = std::thread::Builder::new().stack_size(128 << 10);
    let sql = format!("SELECT 0{}", " + 1".repeat(500));
    let counted = small_stack.spawn(move || session.execute(&sql).map(|profiles| profiles.len())).unwrap();
    assert_eq!(counted.join().unwrap().unwrap(), 1);
}

fn relation(session: &mut Session, sql: &str) -> Relation {
    session.sql(sql).unwrap().relation.unwrap()
}

#[test]
fn a_fork_goes_its_own_way() {
    let mut first = Session::new();
    first.execute("CREATE TABLE t AS FROM range(100000)").unwrap();
    let mut second = first.fork();
    second.execute("INSERT INTO t VALUES (1)").unwrap();
    assert_eq!(rows(&mut first, "SELECT count(*) FROM t"), ["100000"]);
    drop(first);
    assert_eq!(rows(&mut second, "SELECT count(*), max(range) FROM t"), rows(&mut second, "SELECT 100001, 99999"));
}

#[test]
fn a_relation_keeps_its_names_and_outlives_its_session() {
    let mut session = Session::new();
    let days: ArrayRef = std::sync::Arc::new(Date32Array::from(vec![1, 2]));
    assert_eq!(session.set_typed_param("day", &days).unwrap_err().kind(), ErrorKind::Invalid);
    session.set_typed_param("day", &days.slice(1, 1)).unwrap();
    let day = relation(&mut session, "CREATE TABLE t AS SELECT 3 AS n; SELECT ($day + n)::VARCHAR FROM t");
    session.execute("DROP TABLE t").unwrap();
    session.clear_params();

    let mut stream = session.into_rows(&day, ArrowTypes::Classic).unwrap();
    let batch = std::thread::spawn(move || stream.next()).join().unwrap().unwrap().unwrap();
    assert_eq!(batch.column(0).as_string::<i32>().value(0), "1970-01-06");
}

#[test]
fn a_resolver_is_asked_only_for_unknown_names() {
    let mut session = Session::new();
    let outside = relation(&mut session, "CREATE TABLE known AS SELECT 1 AS a; SELECT 2 AS b");
    let resolver = move |name: &str| {
        assert_eq!(name, "outside");
        Ok(Some(outside.clone()))
    };
    let joined = session.sql_with("WITH named AS (FROM known) FROM named, outside", resolver).unwrap();
    let all = session.collect(&joined.relation.unwrap(), ArrowTypes::Views).unwrap();
    assert_eq!((all.schema.fields().len(), all.batches[0].num_rows()), (2, 1));
    assert!(session.query("FROM outside").is_err());
}

#[test]
fn a_reader_is_kept_for_a_query_that_needs_it_twice() {
    let mut session = Session::new();
    let numbers = relation(&mut session, "FROM range(3000000)");
    let all = session.collect(&numbers, ArrowTypes::Views).unwrap();
    let reader = RecordBatchIterator::new(all.batches.into_iter().map(Ok), all.schema);
    session.register("t", Relation::from_reader(reader).unwrap());
    assert_eq!(rows(&mut session, "SELECT count(*) FROM t WHERE range > (SELECT avg(range) FROM t)"), ["1500000"]);
}

#[test]
fn the_error_of_a_step_comes_back_as_the_source() {
    struct Failing;
    impl Mapper for Failing {
        fn map(&self, _: RecordBatch, _: &mut EmitRows) -> mrsql::Result<()> {
            Err(mrsql::Error::external(std::fmt::Error))
        }
    }
    let mut session = Session::new();
    let schema = mrsql::parse_schema("n INTEGER").unwrap();
    let step = relation(&mut session, "FROM range(3)").map("failing", &schema, Failing).unwrap();
    assert!(session.explain(&step).unwrap().contains("the mapper failing"));
    let error = session.collect(&step, ArrowTypes::Views).unwrap_err();
    assert!(std::error::Error::source(&error).is_some_and(|source| source.is::<std::fmt::Error>()));
}
