//! What parses fits in an environment, and means the same once it is written out in quotes.

#![no_main]

use boks::config::dotenv::{Variables, parse};

fn parsed(text: &str) -> Option<Variables> {
    let mut variables = Variables::new();
    parse(".env".as_ref(), text, &mut variables).ok()?;
    Some(variables)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(variables) = parsed(text) else {
        return;
    };
    let mut quoted = String::new();
    for (name, value) in &variables {
        assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
        let value = value.replace('\\', "\\\\").replace('"', "\\\"");
        let value = value.replace('$', "\\$").replace('\r', "\\r");
        quoted += &format!("{name}=\"{value}\"\n");
    }
    assert_eq!(parsed(&quoted), Some(variables));
});
