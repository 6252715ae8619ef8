//! What a sandbox gets of the user's git config. `tests/real-suite` checks it with git itself.

use super::{probe, variables};
use crate::support::oci::{Image, Layer};
use crate::support::{Fixture, Run};

/// `tool` is the probe in an image that also has `programs`.
fn with_programs(programs: &[&str], keys: &str) -> Fixture {
    let fixture = Fixture::new();
    let layer = programs.iter().fold(Layer::new(), |layer, name| {
        layer.symlink(&format!("bin/{name}"), "probe")
    });
    let image = Image::probe().layer(layer).layout(&fixture, "image");
    fixture.config(format!(
        "[tools.tool]\nimage = '{image}'\ncommand = 'probe'\n{keys}"
    ));
    fixture.write("../.gitconfig", "[user]\nname = Me\n");
    fixture
}

#[test]
fn it_is_there_only_where_git_is_and_is_read_only() {
    let fixture = with_programs(&["git"], "");
    assert_eq!(
        probe(&fixture, "cat ~/.gitconfig").ok(),
        "[user]\n\tname = Me\n"
    );
    probe(&fixture, "write ~/.gitconfig x").fails(1, &["Read-only file system"]);
    for fixture in [
        with_programs(&[], ""),
        with_programs(&["git"], "[global]\nmount_git_config = false"),
    ] {
        assert_eq!(probe(&fixture, "ls ~/").ok(), "");
    }
}

#[test]
fn the_copy_has_no_secret_and_no_program_that_is_missing() {
    let config = "[github]\ntoken = canary\n# canary\n[http]\nextraHeader = canary\n\
        [url \"https://me:canary@example.org/\"]\ninsteadOf = ex:\n\
        [credential]\nhelper =\nhelper = osxkeychain\nhelper = \"!f() { echo password=canary; }; f\"\n\
        [core]\neditor = code --wait\npager = LESS=R less -F\nexcludesFile = ~/.aws/credentials\nhooksPath = ~\n\
        [pager]\nlog = delta | less\nbranch = false\n";
    let fixture = with_programs(&["git", "less"], "");
    fixture.write("../.gitconfig", config);
    fixture.write("../.aws/credentials", "canary");
    assert_eq!(
        probe(&fixture, "cat ~/.gitconfig").ok(),
        "[url \"https://example.org/\"]\n\tinsteadof = ex:\n[credential]\n\thelper = \n\
         [core]\n\tpager = LESS=R less -F\n\texcludesfile = ~/.aws/credentials\n\thookspath = ~\n[pager]\n\tbranch = false\n"
    );
    probe(&fixture, "stat /boks/git").fails(1, &["No such file"]);

    let fixture = with_programs(
        &["git"],
        "dotfiles = [{ path = '~/.gitconfig', readonly = true }]",
    );
    fixture.write("../.gitconfig", config);
    assert_eq!(probe(&fixture, "cat ~/.gitconfig").ok(), config);
}

#[test]
fn git_gets_an_editor_and_a_pager_that_the_sandbox_has() {
    let fixture = with_programs(&["git", "vi", "ed"], "capabilities = ['git']");
    let chosen = |host: &[(&str, &str)]| {
        let mut seen = variables(fixture.boks(["tool"]).envs(host.iter().copied()));
        seen.retain(|name, _| {
            ["EDITOR", "VISUAL", "PAGER"]
                .iter()
                .any(|end| name.ends_with(end))
        });
        seen.iter()
            .map(|(name, value)| format!("{name}={value};"))
            .collect::<String>()
    };
    assert_eq!(
        chosen(&[("VISUAL", "code -w"), ("PAGER", "less")]),
        "EDITOR=vi;PAGER=cat;"
    );
    assert_eq!(
        chosen(&[("EDITOR", "/bin/ed -s"), ("GIT_EDITOR", ":")]),
        "EDITOR=/bin/ed -s;GIT_EDITOR=:;PAGER=cat;"
    );
    fixture.write(".git/config", "[core]\neditor = code -w");
    assert_eq!(chosen(&[]), "GIT_EDITOR=vi;PAGER=cat;");
}

#[test]
fn a_mistake_in_it_stops_only_git() {
    let fixture = with_programs(&["git"], "");
    fixture.write("../.gitconfig", "[user]\nname = Me\n[canary\n");
    probe(&fixture, "pid").ok();
    let refusal = fixture
        .boks(["--cap", "git", "tool", "pid"])
        .run()
        .fails(125, &[".gitconfig, line 3"]);
    assert!(!refusal.stderr.contains("canary"));
}

#[test]
fn a_condition_tests_the_hosts_path_of_a_project_that_had_to_move() {
    let fixture = Fixture::new();
    // Where the image has files of its own, the project is shown at another path.
    let taken = format!("{}/file", fixture.work.strip_prefix("/").unwrap().display());
    let image = Image::probe().layer(Layer::new().file(&taken, "").symlink("bin/git", "probe"));
    let image = image.layout(&fixture, "image");
    fixture.config(format!(
        "tools.tool = {{ image = '{image}', command = 'probe' }}"
    ));
    let include = |folder| format!("[includeIf \"gitdir:{folder}/\"]\npath = extra\n");
    fixture.write("../.gitconfig", include("~/project") + &include("workdir"));
    fixture.write("../extra", "");
    fixture.mkdir(".git");
    assert_eq!(
        probe(&fixture, "cat ~/.gitconfig").ok(),
        "[includeif \"gitdir:/boks/workdir/.git\"]\n\tpath = \"/boks/git/include-0\"\n"
    );
}
