//! Where a bucket's keys come from. Exactly one source is chosen, so a wrong key never falls through to another.

use freshet_core::settings::Setting;
use freshet_core::{Error, Result, Secret, Settings};

use super::{Service, quoted};

type KeySetting = &'static Setting<Option<Secret>>;
/// The settings for a key's id, secret and token.
pub(super) type KeySettings = (KeySetting, KeySetting, Option<KeySetting>);

const OSS_VARIABLES: &[[&str; 3]] = &[
    ["ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET", "ALIBABA_CLOUD_SECURITY_TOKEN"],
    ["OSS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_SECRET", "OSS_SESSION_TOKEN"],
];
const S3_VARIABLES: &[[&str; 3]] = &[["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KeySource {
    /// `origin` names the settings or variables that gave them.
    Fixed { id: Secret, secret: Secret, token: Option<Secret>, origin: String },
    /// A URL that hands out temporary keys.
    Uri(Secret),
    /// An identity token in the file that this variable names, as Kubernetes gives to pods.
    WebIdentity(&'static str),
    /// Instance metadata. Amazon's needs no role name.
    InstanceRole(String),
    /// An error only once a request is made, so that a job can be explained without keys.
    Missing,
}

impl KeySource {
    /// The first of `choices` that is set. An id is never paired with another choice's secret.
    pub(super) fn from_settings(
        settings: &Settings,
        bucket: &str,
        choices: impl IntoIterator<Item = KeySettings>,
    ) -> Result<Option<Self>> {
        for (id, secret, token) in choices {
            let origin = format!("{} and {}", quoted(id, bucket), quoted(secret, bucket));
            let token = token.and_then(|token| settings.get_for(token, bucket));
            match (settings.get_for(id, bucket), settings.get_for(secret, bucket), token) {
                (Some(id), Some(secret), token) => {
                    return Ok(Some(Self::Fixed { id, secret, token, origin }));
                }
                (None, None, None) => {}
                _ => {
                    let error = Error::user(format!("the key for the bucket '{bucket}' is incomplete"));
                    return Err(error.with_hint(format!("set both {origin}")));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn from_environment(service: Service, variable: impl Fn(&str) -> Option<String>) -> Self {
        let secret_in = |name| variable(name).map(Secret::new);
        let (names, token_file, uri) = match service {
            Service::S3 => (S3_VARIABLES, "AWS_WEB_IDENTITY_TOKEN_FILE", None),
            _ => (OSS_VARIABLES, "ALIBABA_CLOUD_OIDC_TOKEN_FILE", secret_in("ALIBABA_CLOUD_CREDENTIALS_URI")),
        };
        let fixed = names.iter().find_map(|[id, secret, token]| {
            let origin = format!("the variables {id} and {secret}");
            Some(Self::Fixed {
                id: secret_in(id)?,
                secret: secret_in(secret)?,
                token: secret_in(token),
                origin,
            })
        });
        let temporary = || variable(token_file).map(|_| Self::WebIdentity(token_file)).or(uri.map(Self::Uri));
        fixed.or_else(temporary).unwrap_or(Self::Missing)
    }

    /// What to tell a user whose keys are missing or refused.
    pub fn hint(&self, service: Service) -> String {
        match (self, service) {
            (Self::Fixed { origin, .. }, _) => format!("check {origin}"),
            (Self::Uri(_), _) => "check 'fs.oss.credentials.uri' or ALIBABA_CLOUD_CREDENTIALS_URI".into(),
            (Self::WebIdentity(variable), _) => format!("check {variable} and the role that goes with it"),
            (Self::InstanceRole(_), Service::S3) => "check 's3.instance-role'".into(),
            (Self::InstanceRole(_), _) => "check 'fs.oss.instance-role'".into(),
            (Self::Missing, Service::S3) => "set 's3.access-key' and 's3.secret-key'".into(),
            (Self::Missing, Service::Oss) => "set 'fs.oss.accessKeyId' and 'fs.oss.accessKeySecret'".into(),
            (Self::Missing, _) => "set 'fs.oss.jindo.accessKeyId' and 'fs.oss.jindo.accessKeySecret'".into(),
        }
    }
}
