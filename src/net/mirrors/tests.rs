use std::fs;

use tempfile::TempDir;

use super::Credentials::{Include, Withhold};
use super::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const DEBIAN_12: (&str, &str) = ("etc/os-release", "ID=debian\nVERSION_CODENAME=bookworm\n");
const DEBIAN_13: (&str, &str) = ("etc/os-release", "ID=debian\nVERSION_CODENAME=trixie\n");

fn tree(files: Pairs, save: fn(&str) -> String) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let file = root.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, save(text)).unwrap();
    }
    root
}

/// Also checks that the user's files give the same however an editor saved them.
fn find(
    manager: Provider,
    own: Pairs,
    env: Pairs,
    image: Pairs,
    c: Credentials,
) -> Result<Mirrors> {
    let saves: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.replace('\n', " \n"),
        |text| text.trim_end().to_owned(),
    ];
    let image = tree(image, str::to_owned);
    let results = saves.map(|save| {
        let system = tree(own, save);
        let user = User {
            system: View::new(system.path()),
            home: Some("/home/u".into()),
            variables: env.iter().map(|&(n, v)| (n.into(), v.into())).collect(),
        };
        user.mirrors(manager, image.path(), c)
    });
    for result in &results {
        assert_eq!(result.as_ref().ok(), results[0].as_ref().ok());
    }
    results[0].clone()
}

/// All that the sandbox gets to see.
fn told(mirrors: Result<Mirrors>) -> String {
    let mirrors = mirrors.unwrap();
    let env = mirrors
        .env
        .iter()
        .map(|(n, value)| format!("{n}={value}\n"));
    let files = mirrors.files.iter().chain(&mirrors.proxy_files);
    let files =
        files.map(|(p, text)| format!("{}:\n{}", p.display(), str::from_utf8(text).unwrap()));
    env.chain(files).collect()
}

#[test]
fn a_user_with_no_settings_has_no_mirrors() {
    for manager in Provider::ALL {
        let found = find(manager, &[], &[], &[DEBIAN_12], Include);
        assert_eq!(found.unwrap(), Mirrors::default());
    }
}

#[test]
fn pip_ranks_variables_sections_and_files() {
    let files = [
        (
            "etc/pip.conf",
            "[global]\nindex-url = https://system.test/\ntrusted-host: a.test\n",
        ),
        (
            "home/u/.config/pip/pip.conf",
            "[install]\nextra_index_url =\n  https://a.test/\n  # no\n  /wheels\n  https://b.test/\n\
             [global]\nindex-url=https://user.test/\nextra-index-url=https://no.test/\n",
        ),
    ];
    let pip = |env| told(find(Provider::Pip, &files, env, &[], Withhold));
    assert_eq!(
        pip(&[]),
        "UV_INDEX_URL=https://user.test/\nPIP_INDEX_URL=https://user.test/\n\
         PIP_EXTRA_INDEX_URL=https://a.test/ https://b.test/\nPIP_TRUSTED_HOST=a.test\n"
    );
    assert!(
        pip(&[("PIP_INDEX_URL", "http://v.test/s")]).contains("PIP_INDEX_URL=http://v.test/s\n")
    );
    assert_eq!(pip(&[("PIP_CONFIG_FILE", "/dev/null")]), "");
    assert_eq!(pip(&[("PIP_CONFIG_FILE", "etc/pip.conf")]), pip(&[]));
}

#[test]
fn credentials_are_told_only_on_request_and_only_a_mirrors() {
    let netrc = "machine other.test login x password unrelated\nmachine m.test\nlogin me\npassword s3cret\n";
    let npmrc = "registry=https://m.test/npm\n//m.test/:_authToken=${TOKEN}\n\
                 //m.test.other.test/:_authToken=unrelated\n//m.test/np/:_auth=unrelated\n";
    let list = (
        "etc/apt/sources.list",
        "deb https://m.test/debian bookworm main\n",
    );
    let apk = "etc/apk/repositories";
    let cases: [(Provider, Pairs); 7] = [
        (
            Provider::Pip,
            &[(
                "etc/pip.conf",
                "[global]\nindex-url=https://me:s3cret@m.test/\n",
            )],
        ),
        (
            Provider::Pip,
            &[
                ("etc/pip.conf", "[global]\nindex-url=https://m.test/\n"),
                ("home/u/.netrc", netrc),
            ],
        ),
        (Provider::Npm, &[("home/u/.npmrc", npmrc)]),
        (
            Provider::Gem,
            &[(
                "home/u/.gemrc",
                "---\n:verbose: true\n:sources:\n- https://s3cret@m.test/\n",
            )],
        ),
        (
            Provider::Apt,
            &[DEBIAN_12, list, ("etc/apt/auth.conf.d/m.conf", netrc)],
        ),
        (
            Provider::Apt,
            &[(
                "etc/apt/apt.conf.d/01proxy",
                "Acquire::http { Proxy \"http://me:s3cret@m.test:3142\"; };\n",
            )],
        ),
        (
            Provider::Apk,
            &[(apk, "https://me:s3cret@m.test/alpine/edge/main\n")],
        ),
    ];
    let image = [
        DEBIAN_13,
        (
            "etc/apt/sources.list",
            "deb http://origin.test/debian trixie main\n",
        ),
        (apk, "https://origin.test/alpine/v3.20/main\n"),
    ];
    for (manager, files) in cases {
        let found = |credentials| find(manager, files, &[("TOKEN", "s3cret")], &image, credentials);
        let withheld = found(Withhold).unwrap();
        assert!(withheld.has_credentials, "{files:?}");
        assert!(!format!("{:?}", found(Include).unwrap().sources).contains("s3cret"));
        let (without, with) = (told(Ok(withheld)), told(found(Include)));
        assert!(
            without.contains("m.test") && !without.contains("s3cret"),
            "{without}"
        );
        assert!(
            with.contains("s3cret") && !with.contains("unrelated"),
            "{with}"
        );
    }
}

#[test]
fn npm_has_scopes_and_ignores_what_a_projects_script_exports() {
    let files = [(
        "home/u/.npmrc",
        "; mine\nregistry = \"https://m.test/\"\n@co:registry=https://co.test/ # work\n",
    )];
    let npm = |env| told(find(Provider::Npm, &files, env, &[], Withhold));
    assert_eq!(
        npm(&[]),
        "npm_config_registry=https://m.test/\nnpm_config_globalconfig=/boks/mirrors/npmrc\n\
         /boks/mirrors/npmrc:\n@co:registry=\"https://co.test/\"\n"
    );
    let exported = ("npm_config_registry", "https://v.test/");
    let (alone, in_script) = ([exported], [exported, ("npm_execpath", "/npm-cli.js")]);
    assert!(npm(&alone).contains("v.test"));
    assert_eq!(npm(&in_script), npm(&[]));
}

#[test]
fn apt_redirects_the_distributions_own_sources_only() {
    let own = [
        DEBIAN_12,
        (
            "etc/apt/sources.list.d/a.list",
            "deb [signed-by=/k.gpg] https://vendor.test/ bookworm main\ndeb https://vendor.test/ stable main\n\
             # deb https://old.test/ bookworm main\ndeb\thttps://m.test/sec bookworm-security main\n",
        ),
        (
            "etc/apt/sources.list.d/debian.sources",
            "URIs: https://off.test/\nSuites: bookworm\nComponents: main\nEnabled: no\n\n\
             Types: deb\nURIs: mirror+file:///etc/apt/mirrors/debian.list\nSuites: bookworm\nComponents: main\n",
        ),
        (
            "etc/apt/mirrors/debian.list",
            "# near\nhttps://m.test/debian\tpriority:1\n",
        ),
    ];
    let stanzas = |main: &str, security: &str| {
        format!(
            "URIs: {main}\nSuites: trixie trixie-updates\nComponents: main\n\
             Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n\n\
             URIs: {security}\nSuites: trixie-security\nComponents: main\n\n\
             URIs: https://db.test/\nSuites: trixie-pgdg\nComponents: main\n"
        )
    };
    let text = stanzas(
        "http://origin.test/debian",
        "http://origin.test/debian-security",
    );
    let file = ("etc/apt/sources.list.d/debian.sources", text.as_str());
    assert_eq!(
        told(find(Provider::Apt, &own, &[], &[DEBIAN_13, file], Withhold)),
        format!(
            "/{}:\n{}",
            file.0,
            stanzas("https://m.test/debian", "https://m.test/sec")
        )
    );
    let ubuntu = ("etc/os-release", "ID=ubuntu\nVERSION_CODENAME=trixie\n");
    assert_eq!(
        told(find(Provider::Apt, &own, &[], &[ubuntu, file], Withhold)),
        ""
    );
}

#[test]
fn apk_keeps_the_images_branch() {
    let file = "etc/apk/repositories";
    let own = [(
        file,
        "/media/cdrom/apks\n#http://old.test/v3.1/main\nhttp://m.test/a/v3.19/main\n",
    )];
    let image = [(
        file,
        "https://o.test/alpine/v3.22/main\n@t https://o.test/alpine/edge/testing\nhttps://v.test/x\n",
    )];
    assert_eq!(
        told(find(Provider::Apk, &own, &[], &image, Withhold)),
        "/etc/apk/repositories:\nhttp://m.test/a/v3.22/main\n@t http://m.test/a/edge/testing\nhttps://v.test/x\n"
    );
}

#[test]
fn a_broken_mirror_is_an_error_that_keeps_its_password() {
    for index in ["https://me:s3cret@m.test:port/", "me:s3cret@m.test/simple"] {
        let error = find(
            Provider::Pip,
            &[],
            &[("PIP_INDEX_URL", index)],
            &[],
            Include,
        );
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains("index-url") && !error.contains("s3cret"),
            "{error}"
        );
    }
}
