//! Package environments and composition.

use super::*;

on_each_backend!(
    packages_are_installed_once_composed_and_cleaned,
    a_host_tool_gets_a_members_data_where_the_backend_can_show_it
);

/// One test, since each step builds on the last.
fn packages_are_installed_once_composed_and_cleaned(on: &On) {
    let debian = real::reference("debian:latest");
    let jq = Image::scratch().layer(Layer::new().host_programs("jq"));
    let jq = real::push(
        &jq.layout(on, "jq"),
        &format!("jq-for-{}:1", on.backend),
        &[],
    );
    on.configure(&format!(
        "py = {{ image = '{debian}', packages = ['apt:python3-pip'], command = 'python3', provider = 'pip' }}\n\
         jq = {{ image = '{jq}', command = '/bin/jq' }}"
    ));
    on.write(
        "main.py",
        "import os, six, sys\nprint(six.__version__, os.access(six.__file__, os.W_OK), flush=True)\n\
         sys.exit(os.system('echo [7] | jq .[0] && cat /boks/workdir/main.py >/dev/null'))",
    );
    let run = |options| {
        on.sh(&format!("boks {options} -e jq py:six==1.16.0 main.py"))
            .run()
    };
    let first = run("").fails(0, &["installing"]);
    assert_eq!(first.stdout, "1.16.0 False\n7\n");
    let again = run("--offline");
    assert_eq!((&*again.stdout, &*again.stderr), (&*first.stdout, ""));
    on.line("py -c 'import six'").run().fails(1, &["No module"]);
    let mistyped = on.line("py:six==0.0.0.1").run();
    mistyped.fails(125, &["pip failed", "No matching distribution"]);

    let images = |family: &str| {
        let all = on.ask_engine("images --format '{{.Repository}}'");
        all.matches(&format!("localhost/boks-{family}-")).count()
    };
    if on.is_engine() {
        assert_eq!((images("env"), images("tools")), (2, 1));
    }
    on.ok("--clean");
    if on.is_engine() {
        assert_eq!((images("env"), images("tools")), (0, 0));
    }
    run("--offline").fails(125, &["offline"]);
    on.ok("--offline debian -c true");
}

fn a_host_tool_gets_a_members_data_where_the_backend_can_show_it(on: &On) {
    let layer = Layer::new()
        .host_programs("sed")
        .file("usr/share/boks-test/file", "data\n");
    let image = Image::scratch().layer(layer).layout(on, "edit");
    on.configure(&format!(
        "edit = {{ image = '{image}', command = 'sed', compose_paths = ['/usr/share/boks-test'] }}"
    ));
    let printed = on
        .ok("-e edit sh@host -c 'echo ran | edit -n p - /usr/share/boks-test/file 2>/dev/null; :'");
    assert_eq!(
        printed,
        if on.is_engine() {
            "ran\n"
        } else {
            "ran\ndata\n"
        }
    );
}
