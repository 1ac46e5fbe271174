//! Walking any bytes as a Thrift struct stays inside them.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    assert!(mrsql::fuzzing::thrift_length(data).is_none_or(|length| length <= data.len()));
});
