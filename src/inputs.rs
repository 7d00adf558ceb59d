//! Reads the files and the environment that arguments point to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use freshet_client::{Client, Transport, v1};
use freshet_core::{Error, Result, Secret, Settings};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::args::{
    ChangeArgs, ClusterArgs, DashboardArgs, IdentityArgs, JobArgs, SecurityArgs, SettingArgs, ValueArgs,
};

impl JobArgs {
    pub fn read(&self) -> Result<v1::Script> {
        self.values.script(Some(&self.file))
    }
}

impl ChangeArgs {
    pub fn request(&self, job: String, file: Option<&Path>) -> Result<v1::ChangeRequest> {
        Ok(v1::ChangeRequest {
            job,
            script: Some(self.values.script(file)?),
            drop_state: self.drop_state,
            dry_run: self.dry_run,
            request_id: String::new(),
        })
    }
}

impl ValueArgs {
    pub fn script(&self, file: Option<&Path>) -> Result<v1::Script> {
        let sql = file.map(read_text).transpose()?.unwrap_or_default();
        let file_name = file.map(|file| file.display().to_string()).unwrap_or_default();
        let prelude = |file: &PathBuf| {
            Ok(v1::Prelude {
                sql: read_text(file)?,
                file_name: file.display().to_string(),
                ..Default::default()
            })
        };
        let preludes = self.init.iter().map(prelude).collect::<Result<_>>()?;
        let script = v1::Script { sql, file_name, preludes, ..v1::Script::default() };
        let from_environment = |name: String| variable_in_environment(&name).map(|value| (name, value));
        let names = freshet_job::script_of(&script)?.0.variable_names();
        let mut variables: BTreeMap<_, _> = names.into_iter().filter_map(from_environment).collect();
        variables.extend(pairs(&self.var_file, &self.var)?);
        Ok(v1::Script { variables, settings: self.settings.read()?, time_zone: own_time_zone(), ..script })
    }
}

pub fn variable_in_environment(name: &str) -> Option<String> {
    env::var(format!("FRESHET_VAR_{name}")).ok()
}

impl SettingArgs {
    /// Checks each setting, and gives it under its declared key.
    pub fn read(&self) -> Result<BTreeMap<String, String>> {
        let mut settings = Settings::default();
        for (key, value) in pairs(&self.config, &self.define)? {
            settings.set(&key, &value)?.inspect(|notice| eprintln!("notice: {notice}"));
        }
        Ok(settings.expose().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}

impl ClusterArgs {
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.coordinator, &self.security.transport()?)
    }
}

impl SecurityArgs {
    pub fn transport(&self) -> Result<Transport> {
        let mut transport = Transport::default();
        if let Some(token) =
            self.token_file.as_deref().map(read_text).transpose()?.or(env::var("FRESHET_TOKEN").ok())
        {
            transport = transport.with_token(&Secret::new(token.trim()))?;
        }
        if let Some(authority) = &self.tls_ca {
            transport = transport.with_authority(read_text(authority)?.as_bytes());
        }
        Ok(transport)
    }
}

impl IdentityArgs {
    pub fn transport(&self, security: &SecurityArgs) -> Result<Transport> {
        match (&self.tls_cert, &self.tls_key, &security.tls_ca) {
            (Some(chain), Some(key), _) => Ok(security
                .transport()?
                .with_identity(read_text(chain)?.as_bytes(), read_text(key)?.as_bytes())),
            (_, _, Some(_)) => Err(Error::user("a node that connects by TLS must serve it too")
                .with_hint("give it --tls-cert and --tls-key")),
            _ => security.transport(),
        }
    }
}

impl DashboardArgs {
    pub fn transport(self) -> Result<Transport> {
        let token_file = self.token_file.or(env::var_os("FRESHET_TOKEN_FILE").map(PathBuf::from));
        let identity = IdentityArgs { tls_cert: self.tls_cert, tls_key: self.tls_key };
        identity.transport(&SecurityArgs { token_file, tls_ca: None })
    }
}

/// A local path as the cluster must be told it, since its nodes have other working folders.
pub fn absolute(path: String) -> String {
    if path.contains(":/") {
        path
    } else {
        std::path::absolute(&path).map_or(path, |full| full.display().to_string())
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| {
        let hint = (error.kind() == std::io::ErrorKind::InvalidData).then(|| "save it as UTF-8".to_owned());
        Error::user(format!("cannot read {}: {error}", path.display())).with_hint(hint)
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The pairs in some files, and then those given directly, which therefore win.
fn pairs(files: &[PathBuf], given: &[(String, String)]) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for file in files {
        let text = read_text(file)?;
        for (number, line) in (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        {
            // The line may be a secret, so it is not shown.
            let (key, value) = line.split_once(['=', ':']).ok_or_else(|| {
                Error::user(format!("{}, line {number}: there is no '=' or ':'", file.display()))
                    .with_hint("write it as key=value")
            })?;
            pairs.push((key.trim().to_owned(), unquote(value.trim()).to_owned()));
        }
    }
    pairs.extend_from_slice(given);
    Ok(pairs)
}

fn unquote(value: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

fn own_time_zone() -> String {
    let zone = TimeZone::system();
    let offset = || Timestamp::now().to_zoned_datetime(zone.clone()).strftime("GMT%:z").to_string();
    zone.iana_name().map_or_else(offset, str::to_owned)
}
