//! Logins, in faas-cli's file, so that each program can use the other's.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use funi_outbound::reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::connection::{GatewayArgs, address_of};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    gateway: GatewayArgs,

    /// The API's user
    #[arg(short, long, value_name = "NAME", default_value = "admin")]
    username: String,

    /// The password. Other users of this machine can see it here; prefer --password-stdin
    #[arg(short, long)]
    password: Option<String>,

    /// Read the password from standard input
    #[arg(short = 's', long, conflicts_with = "password")]
    password_stdin: bool,
}

pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let mut gateway = args.gateway.connect()?;
    let address = address_of(&gateway.url);
    let password = match args.password {
        Some(password) => password,
        None => match address
            .filter(|_| !args.password_stdin)
            .and_then(funi_local::StateFolder::advertised_password)
        {
            Some(password) => password,
            None if io::stdin().is_terminal() => {
                bail!("pipe the password in, as in `funi login --password-stdin < FILE`")
            }
            None => io::read_to_string(io::stdin())?,
        },
    };
    if gateway.url.scheme() == "http" && !address.is_some_and(|address| address.ip().is_loopback()) {
        anstream::eprintln!("warning: over http, others on the network can read the password");
    }
    let authorization = gateway.authorization.insert(basic(&args.username, password.trim())).clone();
    let response = gateway.send(gateway.api(Method::GET, "functions", &[])?).await?;
    if response.status() == StatusCode::UNAUTHORIZED {
        bail!("{} refused this user name and password", gateway.name);
    }
    gateway.expect(response).await?;
    save(&gateway.name, authorization.trim_start_matches("Basic "))?;
    anstream::eprintln!("Logged in to {} as {}", gateway.name, args.username);
    Ok(())
}

/// The value of an `Authorization` header.
pub(super) fn saved(gateway: &str) -> anyhow::Result<Option<String>> {
    let config = read()?;
    let login = config["auths"].as_array().into_iter().flatten().find(|login| is_for(login, gateway));
    Ok(login.and_then(|login| {
        let scheme = if login["auth"] == "oauth2" { "Bearer" } else { "Basic" };
        Some(format!("{scheme} {}", login["token"].as_str()?))
    }))
}

fn is_for(login: &Value, gateway: &str) -> bool {
    login["gateway"].as_str().is_some_and(|saved| saved.trim_end_matches('/').eq_ignore_ascii_case(gateway))
}

fn folder() -> Option<PathBuf> {
    let named = std::env::var_os("OPENFAAS_CONFIG").filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".openfaas")))
}

fn read() -> anyhow::Result<Value> {
    let Some(path) = folder().map(|folder| folder.join("config.yml")).filter(|path| path.exists()) else {
        return Ok(json!({}));
    };
    let documents = funi_yaml::parse(&fs_err::read_to_string(&path)?, funi_yaml::SourceId(0));
    let documents = documents.with_context(|| format!("{} is not valid YAML", path.display()))?;
    match documents.iter().map(funi_yaml::Node::to_json).find(|document| !document.is_null()) {
        None => Ok(json!({})),
        Some(config) if config.is_object() => Ok(config),
        Some(_) => bail!("{} holds no `auths`", path.display()),
    }
}

fn save(gateway: &str, token: &str) -> anyhow::Result<()> {
    let folder = folder().context("there is no home folder to save the login in; set OPENFAAS_CONFIG")?;
    let mut config = read()?;
    let mut logins = config["auths"].as_array().cloned().unwrap_or_default();
    logins.retain(|login| !is_for(login, gateway));
    logins.push(json!({"gateway": gateway, "auth": "basic", "token": token}));
    config["auths"] = logins.into();
    Ok(funi_host::files::write_whole(&folder.join("config.yml"), funi_yaml::emit(&(&config).into()), 0o600)?)
}
