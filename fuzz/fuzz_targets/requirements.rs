//! Lines come in order, each on one line and with no comment left.

#![no_main]

use boks::build::packages::requirements::{classify, lines, without_comment};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut last = 0;
    for (number, line) in lines(text) {
        assert!(number > last && !line.contains('\n'));
        assert_eq!(without_comment(&line), line);
        classify(&line);
        last = number;
    }
});
