//! `mqseal completions` and `mqseal man`, from which the installed files are written.

use std::io::Write;

use clap::CommandFactory;
use clap_mangen::Man;

use crate::Cli;
use crate::context::Status;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(args: &Args) -> anyhow::Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "mqseal", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Status::Fine)
}

/// One page, with a part for each command.
pub fn man() -> anyhow::Result<Status> {
    let (mut command, out) = (Cli::command(), &mut std::io::stdout());
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    describe(&mut command, "mqseal", out)?;
    writeln!(out, ".SH EXIT STATUS")?;
    writeln!(
        out,
        "0 fine, 1 a finding or a refusal, 2 wrong usage or configuration, 3 inconclusive."
    )?;
    writeln!(out, ".SH SEE ALSO\nThe manual, in share/doc/mqseal under the same prefix.")?;
    Ok(Status::Fine)
}

fn describe(parent: &mut clap::Command, path: &str, out: &mut impl Write) -> std::io::Result<()> {
    for command in parent.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        if command.has_subcommands() {
            describe(command, &path, out)?;
            continue;
        }
        let help =
            command.clone().bin_name(&path).disable_help_flag(true).render_help().to_string();
        writeln!(out, ".SS {path}\n.nf")?;
        for line in help.lines() {
            writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))?;
        }
        writeln!(out, ".fi")?;
    }
    Ok(())
}
