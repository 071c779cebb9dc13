//! The installed C library, from C and through `dlopen`.

mod arguments;
mod released;
mod sessions;

use std::path::Path;
use std::process::{Command, Output};

use mqseal_tests::{Site, installed, root, tool};

const RULES: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY']\nproperties.clear = ['region']\n\
    allow.get = ['user:app', 'group:trainees']\nallow.move = ['user:mover']\n\
    [[protect.boundary]]\nwho = ['group:trainees']\nselector = 'amount < 10'";

#[test]
fn the_header_is_what_cbindgen_writes() {
    let (folder, path) = (root().join("crates/c/capi"), root().join("ffi/c/mqseal.h"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    if std::env::var_os("MQSEAL_WRITE_HEADER").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    assert!(
        std::fs::read(path).unwrap() == header,
        "ffi/c/mqseal.h is out of date: run `make header`"
    );
}

/// Compiles a program with these options before pkg-config's, and runs it under Valgrind, in the
/// site's folder and with its policy as the first argument.
fn run_in_c(site: &Site, source: &Path, options: &str, arguments: &[&str]) -> Option<Output> {
    let (valgrind, program) = (tool("valgrind")?, site.dir().join("program"));
    let compile = format!(
        "cc -std=c99 -Wall -Wextra -Werror {options} \"$0\" $(pkg-config --cflags --libs mqseal) -o \"$1\""
    );
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &compile])
        .arg(source)
        .arg(&program)
        .env("PKG_CONFIG_PATH", installed("lib/pkgconfig"));
    assert!(shell.current_dir(root()).status().unwrap().success());
    let mut command = Command::new(valgrind);
    command.args([
        "-q",
        "--error-exitcode=9",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite",
    ]);
    command
        .arg(program)
        .arg(site.policy())
        .args(arguments)
        .current_dir(site.dir())
        .env("LD_LIBRARY_PATH", installed("lib"));
    Some(command.output().unwrap())
}

#[test]
fn the_example_runs_clean_under_valgrind() {
    let (site, source) = (Site::new(RULES), root().join("ffi/c/example.c"));
    let Some(output) = run_in_c(&site, &source, "", &["PAY", "app"]) else { return };
    assert!(output.status.success(), "{output:?}");
    assert!(
        output.stdout.ends_with(b" and 0 properties\ngot text/plain: Pay Acme Ltd\n"),
        "{output:?}"
    );
    site.run(&["audit", "verify"]).ok();
    let refused = run_in_c(&site, &source, "", &["PAY", "stranger"]).unwrap();
    assert!(
        refused.stderr.starts_with(b"error 3: \"stranger\" is not in allow.get"),
        "{refused:?}"
    );
}
