//! From a name to an image, a command and grants.

use std::collections::BTreeMap;

use boks::dirs::Dirs;
use boks::error::Result;
use boks::origin::{Origin, Sourced};
use boks::run::project::Boksrc;
use boks::run::request::{Options, Request};
use boks::run::resolve::{Resolved, resolve};

use super::docs::examples;
use super::{set_tool, settle, variables, with_tool};
use crate::support::{Fixture, Run};

/// Resolves in this process, so that nothing is ever pulled.
struct Setup {
    fixture: Fixture,
    dirs: Dirs,
}

impl Setup {
    fn new(config: &str, boksrc: Option<&str>) -> Self {
        let fixture = Fixture::new();
        let dirs = Dirs {
            home: Some(fixture.home.clone()),
            config: fixture.config(config),
            config_is_named: false,
            store: fixture.store(),
            data: fixture.home.join("data"),
        };
        if let Some(boksrc) = boksrc {
            fixture.write(".boksrc", boksrc);
            Boksrc::nearest(&fixture.work)
                .unwrap()
                .approve(&dirs)
                .unwrap();
        }
        settle();
        Self { fixture, dirs }
    }

    /// Resolves twice, to show that the memos give what the files do.
    fn try_resolve(&self, line: &str) -> Result<Resolved> {
        let mut words = line.split(' ');
        let tool = words.next().unwrap().parse()?;
        let request = Request {
            tool,
            args: words.map(Into::into).collect(),
            options: Options::default(),
        };
        let [cold, warm] =
            [(); 2].map(|()| resolve(&request, &self.dirs, &self.fixture.mkdir("sub")));
        assert_eq!(format!("{cold:?}"), format!("{warm:?}"));
        warm
    }

    fn resolve(&self, line: &str) -> Resolved {
        self.try_resolve(line).unwrap()
    }

    fn image(&self, tool: &str) -> String {
        self.resolve(tool).image.value.to_string()
    }

    fn command(&self, tool: &str) -> String {
        let words = self.resolve(tool).command.unwrap().value;
        words.join(" ".as_ref()).into_string().unwrap()
    }

    fn refusal(&self, tool: &str) -> String {
        let error = self.try_resolve(tool).unwrap_err();
        format!("{error}; {}", error.hints().join("; "))
    }

    /// The arguments and the published ports of a run on an image with these labels.
    fn defaults(&self, line: &str, args: &str, ports: &str) -> (String, Vec<String>) {
        let labels = [
            ("sh.boks.subcommand-args", args),
            ("sh.boks.subcommand-ports", ports),
        ];
        let labels = BTreeMap::from(labels.map(|(name, value)| (name.into(), value.into())));
        let mut resolved = self.resolve(line);
        let args = resolved.apply_labels(&labels).into_iter();
        let args: Vec<_> = args.map(|arg| arg.value.into_string().unwrap()).collect();
        (args.join(" "), shown(&resolved.grants.ports))
    }
}

fn shown<T: ToString>(list: &[Sourced<T>]) -> Vec<String> {
    list.iter().map(|item| item.value.to_string()).collect()
}

#[test]
fn a_name_resolves_through_the_config_then_the_index_then_a_guess() {
    let own = Setup::new("[tools]\njq = 'example.org/mine'", None).resolve("jq");
    assert_eq!(own.image.value.to_string(), "example.org/mine:latest");
    assert!(own.image.origin == Origin::Config && own.command.is_none() && !own.grants.confined);

    let setup = Setup::new("", None);
    assert_eq!(setup.resolve("jq").image.origin, Origin::Index);
    assert_eq!(setup.resolve("unheard-of").image.origin, Origin::Default);
    assert_eq!(setup.image("unheard-of"), "boks.sh/unheard-of:latest");
    assert_eq!(setup.image("unheard-of@2"), "boks.sh/unheard-of:2");

    let setup = Setup::new("global.fallback_registry = 'example.org/tools/'", None);
    assert_eq!(
        setup.image("unheard-of"),
        "example.org/tools/unheard-of:latest"
    );
    let refusal = Setup::new("global.fallback_registry = ''", None).refusal("jqq");
    assert!(
        refusal.contains("[tools]") && refusal.contains("did you mean `jq`?"),
        "{refusal}"
    );
}

#[test]
fn an_entry_without_an_image_adds_to_the_index() {
    let jq = Setup::new("tools.jq.capabilities = ['paths']", None).resolve("jq");
    assert!(jq.image.origin == Origin::Index && jq.grants.confined);
    assert_eq!(shown(&jq.grants.capabilities), ["paths"]);
}

#[test]
fn every_form_of_entry_resolves() {
    let setup = Setup::new(examples("toml")[0], None);
    assert_eq!(
        setup.image("python-3.9"),
        "docker.io/library/python:3.9-slim"
    );
    assert_eq!(setup.image("online"), "docker.io/library/python:3.12-slim");
    assert_eq!(setup.command("online"), "python3");
    let online = setup.resolve("online");
    assert_eq!(shown(&online.grants.capabilities), ["net"]);
    assert_eq!(online.grants.dotenv[0].value.path.to_str(), Some(".env"));
    assert_eq!(
        online.grants.pass_env,
        [Origin::Global.with("AWS_*".into())]
    );
    assert_eq!(online.protection.dotfiles, ["~/.secrets"]);
    let dotfile = |tool| format!("{:?}", setup.resolve(tool).grants.dotfiles[0].value);
    assert_eq!(
        dotfile("gh"),
        r#"Dotfile { path: ".config/gh", kind: Dir, readonly: false }"#
    );
    assert_eq!(
        dotfile("vim"),
        r#"Dotfile { path: ".vimrc", kind: File, readonly: true }"#
    );
    let rg = setup.resolve("rg");
    assert!(rg.grants.confined);
    assert_eq!(shown(&rg.additions.packages), ["apt:ripgrep"]);
    assert!(setup.refusal("search").contains("is a group"));
}

#[test]
fn a_version_is_a_tag_a_digest_or_the_host() {
    let setup = Setup::new(
        "[tools]
         py = { image = 'python:3-slim', command = '/opt/bin/python3 -u', version_tag = '{version}-slim', packages = ['pip:x'], capabilities = ['rw'] }
         old = { alias = 'py@3.9:six' }
         local = { image = 'host', command = '/opt/bin/local' }
         layout = 'oci:images/layout:v1'",
        None,
    );
    let digest = format!("sha256:{}", "ab".repeat(32));
    assert_eq!(setup.image("py@3.12"), "docker.io/library/python:3.12-slim");
    assert_eq!(
        setup.image("py@3-alpine"),
        "docker.io/library/python:3-alpine"
    );
    assert_eq!(
        setup.image(&format!("py@{digest}")),
        format!("docker.io/library/python@{digest}")
    );
    assert_eq!(setup.image("old"), "docker.io/library/python:3.9-slim");
    assert_eq!(setup.image("old@3.8"), "docker.io/library/python:3.8-slim");
    assert_eq!(
        shown(&setup.resolve("old:a>1,<2").additions.inline_packages),
        ["six", "a>1,<2"]
    );

    let on_host = setup.resolve("py@host");
    assert_eq!(shown(&on_host.grants.capabilities), ["rw"]);
    assert_eq!(on_host.additions.packages, []);
    assert_eq!(setup.command("py@host"), "python3 -u");
    assert_eq!(setup.command("local@host"), "/opt/bin/local");
    assert_eq!(setup.command("unheard-of@host"), "unheard-of");
    assert!(
        setup
            .refusal("local@2")
            .contains("only the version that is installed")
    );

    // Were it relative to the work directory, any project could supply the image.
    let layout = setup.dirs.config.with_file_name("images/layout");
    assert_eq!(
        setup.image("layout@v2"),
        format!("oci:{}:v2", layout.display())
    );
}

#[test]
fn an_alias_has_its_own_command_and_capabilities_and_one_step() {
    let setup = Setup::new(
        "global.capabilities = ['paths']
         [tools]
         a = { image = 'x', command = 'a', capabilities = ['rw', 'net'] }
         same = { alias = 'a' }
         tame = { alias = 'a', command = 'b', capabilities = ['ro'] }
         indexed = { alias = 'jq' }
         twice = { alias = 'tame' }",
        None,
    );
    assert_eq!(
        shown(&setup.resolve("same").grants.capabilities),
        ["paths", "rw", "net"]
    );
    assert_eq!(
        shown(&setup.resolve("tame").grants.capabilities),
        ["paths", "ro"]
    );
    assert_eq!(setup.command("tame"), "b");
    assert_eq!(setup.image("indexed"), setup.image("jq"));
    let refusal = setup.refusal("twice");
    assert!(
        refusal.contains("line 7") && refusal.contains("itself an alias"),
        "{refusal}"
    );
}

#[test]
fn a_project_adds_to_tools_and_their_aliases() {
    let setup = Setup::new(examples("toml")[0], Some(examples("yaml")[0]));
    assert_eq!(
        setup
            .resolve("curl")
            .grants
            .capabilities
            .pop()
            .map(|cap| cap.origin),
        Some(Origin::Project)
    );
    assert_eq!(shown(&setup.resolve("jq").additions.compose), ["rg"]);
    for (tool, file) in [
        ("python", "requirements.txt"),
        ("online", "requirements.txt"),
        ("python-dev", "requirements-dev.txt"),
    ] {
        let resolved = setup.resolve(tool);
        let file = format!("@pip:{}", setup.fixture.work.join(file).display());
        assert_eq!(shown(&resolved.additions.package_files), [file]);
        assert_eq!(shown(&resolved.additions.compose), ["rg", "git"]);
        assert_eq!(shown(&resolved.grants.pass_env), ["AWS_*", "DATABASE_URL"]);
        assert_eq!(
            resolved.grants.env,
            [Origin::Project.with(("DJANGO_DEBUG".into(), "1".into()))]
        );
        assert_eq!(setup.command(tool), "python3");
        let (args, ports) = setup.defaults(&format!("{tool} manage.py runserver -v"), "{}", "{}");
        assert_eq!(
            (&*args, ports),
            (
                "manage.py runserver 0.0.0.0:8000 -v",
                vec!["8000:8000".into()]
            )
        );
    }
    assert_eq!(
        setup.defaults("python runserver", "{}", "{}"),
        ("runserver".into(), vec![])
    );
}

#[test]
fn subcommand_defaults_merge_from_labels_the_entry_and_the_project() {
    let setup = Setup::new(
        "tools.t = { image = 'x', args.own = ['--entry'], ports.own = [2], args.both = ['--entry'], ports.both = [2] }",
        Some(
            "tools: { t: { args: { lab: [--project], both: [--project] }, ports: { lab: [3], both: [] } } }",
        ),
    );
    let args = r#"{"serve": ["--ip", "0.0.0.0"], "own": ["--label"], "lab": ["--label"]}"#;
    let ports = r#"{"serve": ["1"], "own": ["1"], "lab": ["1"]}"#;
    for (line, expected, published) in [
        (
            "t serve --ip ::1",
            "serve --ip 0.0.0.0 --ip ::1",
            &["1:1"][..],
        ),
        ("t own x", "own --entry x", &["2:2"]),
        ("t lab x", "lab --label --project x", &["3:3"]),
        ("t both", "both --entry --project", &[]),
        ("t --version serve", "--version serve", &[]),
        ("t", "", &[]),
    ] {
        let (args, ports) = setup.defaults(line, args, ports);
        assert_eq!(args, expected);
        assert_eq!(ports, published);
    }
}

#[test]
fn the_command_line_beats_an_entry_which_beats_the_global_list() {
    let fixture = with_tool("[global]\ncapabilities = ['rw']");
    fixture.boks(["tool", "write", "a", ""]).run().ok();
    set_tool(
        &fixture,
        "capabilities = ['ro']\n[global]\ncapabilities = ['rw']",
    );
    fixture
        .boks(["tool", "write", "a", ""])
        .run()
        .fails(1, &["Read-only"]);
    fixture
        .boks(["--cap", "rw", "tool", "write", "a", ""])
        .run()
        .ok();
    set_tool(&fixture, "capabilities = ['rw']");
    fixture
        .boks(["--cap", "ro", "tool", "write", "a", ""])
        .run()
        .fails(1, &["Read-only"]);
}

#[test]
fn an_edit_takes_effect_at_once() {
    let fixture = Fixture::new();
    for value in ["1", "2", "3", "4"] {
        set_tool(&fixture, &format!("env.A = {value}"));
        assert_eq!(variables(&mut fixture.boks(["tool"]))["A"], value);
        if value != "2" {
            settle();
            assert_eq!(variables(&mut fixture.boks(["tool"]))["A"], value);
        }
    }
}

#[test]
fn the_config_is_where_the_environment_says_and_never_in_the_project() {
    let fixture = with_tool("env.FROM = 'default'");
    let config =
        |from| format!("tools.tool = {{ image = 'host', command = 'probe', env.FROM = '{from}' }}");
    fixture.write("boks.toml", config("project"));
    fixture.write("../xdg/boks/boks.toml", config("xdg"));
    fixture.write("../named.toml", config("named"));
    let mut boks = fixture.boks(["tool", "env", "then"]);
    assert_eq!(variables(&mut boks)["FROM"], "default");
    boks.arg("then")
        .env("XDG_CONFIG_HOME", fixture.home.join("xdg"));
    assert_eq!(variables(&mut boks)["FROM"], "xdg");
    boks.arg("then").env("BOKS_CONFIG", "~/named.toml");
    assert_eq!(variables(&mut boks)["FROM"], "named");
    boks.env("BOKS_CONFIG", "~/missing.toml");
    boks.run().fails(125, &["missing.toml", "BOKS_CONFIG"]);

    fixture.mkdir("bare/objects");
    let mut enter = fixture.boks(["-w", "enter", "absent", "--repo", "bare"]);
    enter.run().fails(3, &["no worktree"]);
    enter.env("BOKS_CONFIG", "~/missing.toml");
    enter.run().fails(125, &["missing.toml", "BOKS_CONFIG"]);
}
