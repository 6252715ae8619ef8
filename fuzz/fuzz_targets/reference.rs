//! What parses prints as itself, and a registry's part is safe in a URL.

#![no_main]

use boks::image::Reference;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(reference) = text.parse::<Reference>() else {
        return;
    };
    let printed = reference.to_string();
    assert_eq!(printed.parse().ok().as_ref(), Some(&reference));
    if let Reference::Registry(_) = reference {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
        assert!(printed.chars().all(is_safe) && !printed.contains("/.") && !printed.contains("//"));
    }
});
