//! The public API.

use mrsql::arrow::array::{ArrayRef, new_null_array};
use mrsql::arrow::datatypes::DataType;
use mrsql::{ErrorKind, Session, Settings};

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
