//! The `WWW-Authenticate` header, by which a registry says how to log in.
//!
//! Like Docker, and unlike the http-auth crate, this gets past a value that lacks its quotes.

#[derive(Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer {
        realm: String,
        service: Option<String>,
        scope: Option<String>,
    },
}

impl Challenge {
    /// The best that a header offers. Several headers may be joined with commas.
    pub fn parse(header: &str) -> Option<Self> {
        let (mut scheme, mut has_basic) = (String::new(), false);
        let (mut realm, mut service, mut scope) = (None, None, None);
        let mut rest = header;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if rest.is_empty() {
                break;
            }
            let (word, after) =
                rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
            let word = word.to_ascii_lowercase();
            let Some(after) = after.trim_start().strip_prefix('=') else {
                has_basic |= word == "basic";
                (scheme, rest) = (word, after);
                continue;
            };
            let value;
            (value, rest) = split_value(after.trim_start());
            match (&*scheme, &*word) {
                ("bearer", "realm") => realm = Some(value),
                ("bearer", "service") => service = Some(value),
                ("bearer", "scope") => scope = Some(value),
                _ => {}
            }
        }
        let bearer = realm.map(|realm| Self::Bearer {
            realm,
            service,
            scope,
        });
        bearer.or(has_basic.then_some(Self::Basic))
    }
}

/// A quoted or bare value, and what follows it.
fn split_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([',', ' ']).unwrap_or(text.len()));
        return (value.into(), rest);
    };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => break,
            '\\' => value.extend(chars.next()),
            c => value.push(c),
        }
    }
    (value, chars.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bearer_is_preferred_and_keeps_its_own_parameters() {
        let header = r#"Basic realm="x, y", BEARER Realm = "https://a/\"t",service=s,scope="r:a:pull,push", Other realm=z"#;
        let expected = Challenge::Bearer {
            realm: "https://a/\"t".into(),
            service: Some("s".into()),
            scope: Some("r:a:pull,push".into()),
        };
        assert_eq!(Challenge::parse(header), Some(expected));
        assert_eq!(Challenge::parse("basic"), Some(Challenge::Basic));
        let unquoted = Challenge::parse("Basic realm=Private Registry");
        assert_eq!(unquoted, Some(Challenge::Basic));
        for useless in [
            "",
            "Bearer",
            "Negotiate abc==",
            "=,=\"",
            "Bearer service=\"x",
        ] {
            assert_eq!(Challenge::parse(useless), None, "{useless}");
        }
    }
}
