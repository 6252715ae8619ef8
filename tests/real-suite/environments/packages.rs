//! pip, npm and apt, against their own repositories.

use super::{account, sh};
use crate::support::registry::real;
use crate::support::{Fixture, Run};

#[test]
fn inline_python_packages_are_imported_and_their_programs_are_on_path() {
    let fixture = account();
    let script = "import os, requests, idna; print(requests.__file__[:9], idna.__version__, flush=True); \
                  os.system('normalizer --version')";
    let python = [
        "--env",
        "PYTHONPATH=src",
        "python@3.12:requests,idna>=3.0,<3.5",
        "-c",
        script,
    ];
    let printed = fixture.boks(python).run().ok();
    assert!(
        printed.starts_with("/boks/pip 3.4\nCharset-Normalizer"),
        "{printed}"
    );
    sh(&fixture, "boks python@3.12 -c 'import requests'").fails(1, &["No module"]);
    let mistyped = sh(&fixture, "boks python:six==0.0.0.1");
    mistyped.fails(125, &["pip failed", "No matching distribution"]);
    sh(&fixture, "boks bash:pip:six").fails(125, &["the image has no Python with pip"]);
}

#[test]
fn a_requirements_file_with_an_include_compiles_a_c_extension() {
    let fixture = account();
    fixture.write(
        "requirements.txt",
        "# all\r\n-r parts/speed.txt\r\nsix \\\r\n  ==1.16.0\r\n",
    );
    fixture.write(
        "parts/speed.txt",
        "--no-binary markupsafe\nmarkupsafe==2.1.5\n",
    );
    fixture.write(
        "x.py",
        "import importlib.metadata, markupsafe._speedups, six\n\
         print(six.__version__, 'manylinux' in str(importlib.metadata.distribution('markupsafe').read_text('WHEEL')))",
    );
    assert_eq!(
        sh(&fixture, "boks -e @pip:requirements.txt python x.py").ok(),
        "1.16.0 False\n"
    );
}

#[test]
fn the_hosts_python_gets_packages_with_no_registry_and_is_left_alone() {
    let fixture = Fixture::new();
    let script = "boks python3@host:requests,iniconfig -c 'import requests, iniconfig; print(iniconfig.__file__[:9])'";
    assert_eq!(sh(&fixture, script).ok(), "/boks/pip\n");
    assert_eq!(sh(&fixture, script).fails(0, &[]).stderr, "");
    assert!(!fixture.store().join("v1/images").exists());
    assert!(
        !sh(
            &fixture,
            "python3 -c 'import iniconfig; assert \"boks\" in iniconfig.__file__'"
        )
        .status
        .success()
    );

    // An active virtual environment has no user folder.
    let made =
        "boks --cap rw python3@host -m venv --without-pip --system-site-packages ../project/v";
    sh(
        &fixture,
        &format!("{made}; sed -i s/true/false/ v/pyvenv.cfg"),
    )
    .ok();
    let pip = "import pip; print(pip.__path__[0])";
    let setup = format!("cp -r $(python3 -c '{pip}') v/lib/*/site-packages; PATH=$PWD/v/bin:$PATH");
    assert_eq!(
        sh(&fixture, &format!("{setup}; {script}")).ok(),
        "/boks/pip\n"
    );
}

#[test]
fn node_packages_are_required_and_imported_alike() {
    let fixture = account();
    fixture.write("deep/a.cjs", "console.log(require('lodash').sum([1, 2]))");
    fixture.write(
        "deep/b.mjs",
        "import _ from 'lodash'; console.log(_.sum([3, 4]))",
    );
    let script = "boks node:lodash deep/a.cjs; boks node:lodash deep/b.mjs";
    assert_eq!(sh(&fixture, script).ok(), "3\n7\n");
    sh(&fixture, "boks node deep/b.mjs").fails(1, &["ERR_MODULE_NOT_FOUND"]);
}

#[test]
fn a_package_json_is_installed_as_its_lockfile_says() {
    let fixture = account();
    let manifest = |range| {
        format!(
            r#"{{"scripts": {{"prepare": "false"}}, "devDependencies": {{"semver": "{range}"}}}}"#
        )
    };
    fixture.write("package.json", manifest("7.5.0"));
    sh(
        &fixture,
        "boks npm install --package-lock-only --ignore-scripts --no-audit",
    )
    .ok();
    sh(
        &fixture,
        r#"sed -i 's/"semver": "7.5.0"/"semver": "^7"/' package-lock.json"#,
    )
    .ok();
    fixture.write("package.json", manifest("^7"));
    fixture.write(
        "x.js",
        "console.log(require('child_process').execSync('semver --help').toString())",
    );
    let run = || sh(&fixture, "boks -e @npm:package.json node x.js");
    assert!(run().ok().starts_with("SemVer 7.5.0"));
    fixture.write("package.json", manifest("^6"));
    run().fails(125, &["npm failed", "in sync"]);
}

#[test]
fn apt_installs_a_package_that_adds_a_user_with_one_mapped_id() {
    let fixture = real::account();
    let bash = format!(
        "boks -e @apt:list --image {} bash -c",
        real::reference("debian:latest")
    );
    fixture.write(
        "list",
        "redis-server # adds a user, and gives its log folder to adm\n",
    );
    let script = "getent passwd redis | cut -d: -f1; ls -d /var/log/redis; redis-server -v | cut -c-5; \
                  find /var/lib/apt/lists /var/cache/apt /usr/sbin/policy-rc.d -type f -size +0 2>/dev/null; :";
    assert_eq!(
        sh(&fixture, &format!("{bash} '{script}'")).ok(),
        "redis\n/var/log/redis\nRedis\n"
    );
    fixture.write("list", "redis-serve.");
    sh(&fixture, &format!("{bash} :")).fails(125, &["apt failed", "Unable to locate package"]);
}
