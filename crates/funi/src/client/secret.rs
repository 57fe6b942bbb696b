//! `funi secret`.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine};
use funi_api::wire::Secret;
use funi_outbound::reqwest::Method;

use super::connection::GatewayArgs;
use super::output::OutputArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    gateway: GatewayArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a secret from standard input, less its last line break, or from a flag
    Create(ValueArgs),
    /// Change a secret. Functions that use it get the new value
    Update(ValueArgs),
    /// List the names of secrets
    #[command(visible_alias = "ls")]
    List(OutputArgs),
    /// Remove a secret that nothing uses
    #[command(visible_alias = "rm")]
    Remove {
        /// The secret's name
        name: String,

        /// Remove it even if functions or runs use it. They then stall
        #[arg(long)]
        force: bool,
    },
}

#[derive(Debug, clap::Args)]
struct ValueArgs {
    /// The secret's name
    name: String,

    /// The value. Other users of this machine can see it here
    #[arg(long, value_name = "VALUE")]
    from_literal: Option<String>,

    /// Take the value from a file, byte for byte
    #[arg(long, value_name = "FILE", conflicts_with = "from_literal")]
    from_file: Option<PathBuf>,
}

impl ValueArgs {
    fn read(self) -> anyhow::Result<Secret> {
        let value = match (self.from_literal, self.from_file) {
            (Some(literal), _) => literal.into_bytes(),
            (_, Some(file)) => fs_err::read(file)?,
            _ if io::stdin().is_terminal() => {
                bail!("pipe the value in, or give --from-file or --from-literal")
            }
            _ => {
                let mut piped = Vec::new();
                io::stdin().read_to_end(&mut piped)?;
                piped.strip_suffix(b"\r\n").or(piped.strip_suffix(b"\n")).unwrap_or(&piped).to_vec()
            }
        };
        if value.is_empty() {
            bail!("the value is empty");
        }
        Ok(Secret { name: self.name, raw_value: Some(BASE64_STANDARD.encode(value)), ..Secret::default() })
    }
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let gateway = args.gateway.connect()?;
    let path =
        if let Action::Remove { force: true, .. } = args.action { "secrets?force=1" } else { "secrets" };
    let (method, done, secret) = match args.action {
        Action::Create(value) => (Method::POST, "Created", value.read()?),
        Action::Update(value) => (Method::PUT, "Updated", value.read()?),
        Action::Remove { name, .. } => (Method::DELETE, "Removed", Secret { name, ..Secret::default() }),
        Action::List(output) => {
            let secrets: Vec<Secret> = gateway.read(Method::GET, "secrets", &gateway.in_namespace()).await?;
            let names = ["NAME"].into_iter().chain(secrets.iter().map(|secret| secret.name.as_str()));
            return output.print(&secrets, names.map(|name| [name.to_owned()]));
        }
    };
    let secret = Secret { namespace: gateway.namespace.clone(), ..secret };
    gateway.expect(gateway.write(method, path, &secret).await?).await?;
    anstream::eprintln!("{done} the secret {}", secret.name);
    Ok(())
}
